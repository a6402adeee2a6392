"""The matrix product."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, TypeVar

from .. import _arrays, _dtypes
from .._compiled import CompiledKernel
from .._devices import choose_device
from .._dtypes import ArrayType, DType, f32, f64, i32
from .._frontend.array import Array
from .._frontend.language import cdiv, tiles, zeros
from .._kernel import kernel, type_of
from .._native import Device, View
from ._registry import PLANNERS

ArrayT = TypeVar("ArrayT")
# The extents along M, N and K.
TileSizes = tuple[int, int, int]

_CALLER = "matmul"


@kernel
def _matmul(a: Array, b: Array, bias: Array | None, out: Array, *, tile: TileSizes) -> None:
    *batch, M, K = a.shape
    N = b.shape[1]
    BM, BN, BK = tile
    assert b.shape[0] == K, "b needs a row for each column of a"
    assert out.shape == (*batch, M, N), "out needs the rows of a and the columns of b"
    assert bias is None or bias.shape[0] == N, "bias needs an element for each column of b"
    sum_type = f64 if a.dtype is f64 else f32 if a.dtype.is_float else i32

    for *outer, m, n in tiles((*batch, M, N), (*[1 for _ in batch], BM, BN)):
        sums = zeros((BM, BN), sum_type)
        for k in range(0, K, BK):
            sums += a.load((*outer, m, k), (BM, BK)) @ b.load((k, n), (BK, BN))
        if bias is not None:
            sums += bias.load(n, BN).to(sum_type)
        out.store((*outer, m, n), sums.to(out.dtype))


def _tile_classes(target: str, dtype: DType) -> list[TileSizes]:
    """The largest first. Each is a kernel to compile, so there are few."""
    if target == "cpu":
        return [(64, 64, 64)]
    if not str(target).startswith("sm_"):
        return [(32, 32, 4) if dtype is f64 else (32, 64, 4)]
    if dtype.bits >= 32:
        return [(64, 64, 16) if dtype is f32 else (32, 64, 8)]
    if dtype.is_integer:
        return [(64, 64, 64)]
    if target == "sm_90a":
        return [(128, 256, 64), (128, 128, 64), (64, 64, 64)]
    return [(128, 128, 32), (64, 64, 32)]


def _choose_tile(device: Device, dtype: DType, rows: int, columns: int) -> TileSizes:
    """The largest that the problem half fills, and that gives work to most of the GPU."""
    *larger, smallest = _tile_classes(device.target, dtype)
    for tile in larger:
        count = cdiv(rows, tile[0]) * cdiv(columns, tile[1])
        if 2 * rows > tile[0] and 2 * columns > tile[1] and 4 * count >= 3 * device.sm_count:
            return tile
    return smallest


def result_dtype(a: DType, b: DType, bias: DType | None, out_dtype: object) -> DType:
    """Checks the operands' element types."""
    for name, dtype in (("a", a), ("b", b)):
        if not dtype.is_float and dtype.bits != 8:
            raise TypeError(f"matmul: argument '{name}' holds {dtype}; expected floats, i8 or u8")
    if a is not b and (a.is_float or b.is_float):
        raise TypeError(f"matmul: argument 'b' holds {b}, but 'a' holds {a}")
    if bias and (bias.is_float != a.is_float or bias is _dtypes.bool_):
        wanted = "floats" if a.is_float else "integers"
        raise TypeError(f"matmul: argument 'bias' holds {bias}; expected {wanted}, as in 'a'")
    if out_dtype is None:
        return a if a.is_float else i32
    try:
        result = _dtypes.as_dtype(out_dtype)
    except TypeError as error:
        raise TypeError(f"matmul: argument 'out_dtype': {error}") from None
    if result is _dtypes.bool_ or (a.is_float and not result.is_float):
        raise TypeError(f"matmul: argument 'out_dtype' is {result}, which can't hold sums of {a}")
    return result


def _check_ranks(a: int, b: int, bias: int | None) -> None:
    if a == 0:
        raise ValueError("matmul: argument 'a' must have the shape [..., K], but has rank 0")
    if b != 2:
        raise ValueError(f"matmul: argument 'b' must have the shape [K, N], but has rank {b}")
    if bias not in (None, 1):
        raise ValueError(f"matmul: argument 'bias' must have the shape [N], but has rank {bias}")


def result_shape(a: tuple[int, ...], b: tuple[int, ...], bias: tuple[int, ...] | None) -> Any:
    """Checks the operands' shapes, whose extents may be PyTorch's symbols."""
    _check_ranks(len(a), len(b), None if bias is None else len(bias))
    if a[-1] != b[0]:
        raise ValueError(f"matmul: argument 'b' has shape {b}, but 'a' has {a[-1]} columns")
    if bias is not None and bias[0] != b[1]:
        raise ValueError(f"matmul: argument 'bias' has shape {bias}, but 'b' has {b[1]} columns")
    return (*a[:-1], b[1])


def _as_matrix(view: View) -> View | None:
    """The same elements with all the leading dimensions merged, if their strides allow."""
    shape, strides = view.shape, view.strides
    if len(shape) == 2:
        return view
    rows = math.prod(shape[:-1])
    leading = [(n, stride) for n, stride in zip(shape[:-1], strides, strict=False) if n != 1]
    for (_, outer), (extent, inner) in itertools.pairwise(leading):
        if rows and outer != extent * inner:
            return None
    return view.restride((rows, shape[-1]), (leading[-1][1] if leading else 0, strides[-1]))


def launch(a: Any, b: Any, bias: Any, out_dtype: object, out: Any, device: str | None) -> Any:
    given = {"a": a, "b": b, "bias": bias, "out": out}
    views = {
        name: _arrays.view_of(value, _CALLER, name)
        for name, value in given.items()
        if value is not None or name in ("a", "b")
    }
    chosen = choose_device(_CALLER, views, device)
    left, right, offsets = views["a"], views["b"], views.get("bias")
    types = _dtypes.BY_NAME
    element = types[left.dtype]
    shape = result_shape(left.shape, right.shape, offsets.shape if offsets else None)
    bias_dtype = types[offsets.dtype] if offsets else None
    dtype = result_dtype(element, types[right.dtype], bias_dtype, out_dtype)
    if out is None:
        out = _arrays.empty_like(a, shape, dtype)
        views["out"] = _arrays.view_of(out, _CALLER, "out")
    result = views["out"]
    if result.dtype != dtype.name:
        raise TypeError(
            f"matmul: argument 'out' holds {result.dtype}, but the result is {dtype}; "
            "'out_dtype' chooses another type"
        )
    if result.shape != shape:
        raise ValueError(f"matmul: argument 'out' has shape {result.shape}; expected {shape}")

    if (rows := _as_matrix(left)) and (result_rows := _as_matrix(result)):
        left, result = rows, result_rows
    tile = _choose_tile(chosen, element, math.prod(shape[:-1]), shape[-1])
    _matmul(left, right, offsets, result, tile=tile, device=chosen.name)
    return out


def matmul(
    a: ArrayT,
    b: Any,
    *,
    bias: Any = None,
    out_dtype: object = None,
    out: ArrayT | None = None,
    device: str | None = None,
) -> ArrayT:
    """`a @ b + bias`, for shapes `[..., K]`, `[K, N]` and `[N]`.

    Floats are summed in f32 (f64 in f64), and give the type of `a`. 8-bit integers give i32.
    """
    run = launch
    if _arrays.is_torch_tensor(a):
        from . import torch

        run = torch.matmul
    result: ArrayT = run(a, b, bias, out_dtype, out, device)
    return result


@dataclass(frozen=True)
class _Plan:
    a: ArrayType
    b: ArrayType
    bias: ArrayType | None
    result: DType

    def _kernel(self, rank: int, tile: TileSizes) -> CompiledKernel:
        a, out = ArrayType(self.a.dtype, rank), ArrayType(self.result, rank)
        return _matmul._compile(a, self.b, self.bias, out, tile=tile)

    def exported(self) -> CompiledKernel:
        if self.a.rank == 1:
            raise ValueError("matmul: a compiled kernel takes a vector 'a' as a matrix of one row")

        def for_target(target: str) -> Any:
            tile = _tile_classes(target, self.a.dtype)[0]
            return self._kernel(self.a.rank, tile)._for_target(target)

        return CompiledKernel("matmul", ["a", "b", *["bias"] * bool(self.bias), "out"], for_target)

    def launchable(self, target: str) -> list[CompiledKernel]:
        classes = _tile_classes(target, self.a.dtype)
        return [self._kernel(rank, tile) for rank in {2, max(self.a.rank, 2)} for tile in classes]


def _plan(a: object, b: object, *, bias: object = None, out_dtype: object = None) -> _Plan:
    def array_type(value: object, name: str) -> ArrayType:
        found = type_of(value, _CALLER, name)
        if not isinstance(found, ArrayType):
            raise TypeError(f"matmul: argument '{name}' must be an array or an ArrayType")
        return found

    left, right = array_type(a, "a"), array_type(b, "b")
    offsets = None if bias is None else array_type(bias, "bias")
    _check_ranks(left.rank, right.rank, offsets.rank if offsets else None)
    dtype = result_dtype(left.dtype, right.dtype, offsets.dtype if offsets else None, out_dtype)
    return _Plan(left, right, offsets, dtype)


PLANNERS[matmul] = _plan
