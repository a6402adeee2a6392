"""GPU kernels written on tiles, for NVIDIA and Vulkan devices."""

from . import _native, ops
from ._ahead import compile, export, precompile
from ._compiled import CompiledKernel
from ._device_array import DeviceArray, empty, to_device
from ._devices import default_device
from ._dtypes import ArrayType, DType, bf16, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from ._errors import CompileError, CompileWarning
from ._frontend.array import Array
from ._frontend.language import (
    cdiv,
    ceil,
    cos,
    erf,
    exp,
    exp2,
    floor,
    fma,
    full,
    log,
    log2,
    maximum,
    minimum,
    mma,
    round,
    rsqrt,
    sin,
    sqrt,
    tanh,
    tiles,
    where,
    zeros,
)
from ._frontend.tile import Tile
from ._kernel import Kernel, kernel
from ._layout import Layout, Swizzle

__version__ = _native.version

__all__ = [
    "Array",
    "ArrayType",
    "CompileError",
    "CompileWarning",
    "CompiledKernel",
    "DType",
    "DeviceArray",
    "Kernel",
    "Layout",
    "Swizzle",
    "Tile",
    "bf16",
    "cdiv",
    "ceil",
    "compile",
    "cos",
    "default_device",
    "empty",
    "erf",
    "exp",
    "exp2",
    "export",
    "f16",
    "f32",
    "f64",
    "floor",
    "fma",
    "full",
    "i8",
    "i16",
    "i32",
    "i64",
    "kernel",
    "log",
    "log2",
    "maximum",
    "minimum",
    "mma",
    "ops",
    "precompile",
    "round",
    "rsqrt",
    "sin",
    "sqrt",
    "tanh",
    "tiles",
    "to_device",
    "u8",
    "u16",
    "u32",
    "u64",
    "where",
    "zeros",
]
