"""Run-time numbers in the IR: their types, constants, conversions and broadcasts."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType, bf16, bool_, f8e4m3, f8e5m2, f16, f32, f64, i32, i64, index, u32
from .builder import get_builder

Shape = tuple[int, ...]
Number = bool | int | float

_FRACTION_BITS = {f8e4m3: 3, f8e5m2: 2, f16: 10, bf16: 7, f32: 23, f64: 52}
# The least normal value and the largest.
_NARROW_FLOAT_RANGES = {
    f8e4m3: (2.0**-6, 448.0),
    f8e5m2: (2.0**-14, 57344.0),
    f16: (2.0**-14, 65504.0),
    bf16: (2.0**-126, 255 * 2.0**120),
}
_SPELLINGS = {f8e4m3: "f8E4M3FN", f8e5m2: "f8E5M2"}


def spell_element(dtype: DType) -> str:
    if dtype.is_float or dtype is index:
        return _SPELLINGS.get(dtype, dtype.name)
    return f"i{dtype.bits}"


class TileType(NamedTuple):
    dtype: DType
    shape: Shape = ()

    @property
    def mlir(self) -> str:
        element = spell_element(self.dtype)
        return f"tensor<{'x'.join([*map(str, self.shape), element])}>" if self.shape else element

    def __str__(self) -> str:
        if self.shape:
            return f"a {'x'.join(map(str, self.shape))} tile of {self.dtype}"
        return f"a scalar of type {self.dtype}"


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    type: TileType
    # Such an index divides more cheaply, and in a way that the compiler's analyses follow.
    is_non_negative: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class DistributedValue(Value):
    """A tile that the IR also holds under a name whose type pins its distribution."""

    pinned_name: str
    pinned_type: str


Operand = Value | Number


def define(operation: str, type: TileType, *, non_negative: bool = False) -> Value:
    """Adds an operation that has no effects and can't trap."""
    name = get_builder().define(operation, speculatable=not type.shape)
    return Value(name, type, non_negative)


def as_number(value: object) -> Number | None:
    if isinstance(value, np.generic):
        value = value.item()
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), None)


def as_shape(shape: Any) -> Shape:
    extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    if not all(0 < extent < 2**31 for extent in extents):
        raise ValueError(f"a tile's extents must be positive and below 2**31, but are {extents}")
    return extents


def shape_of(operand: Operand) -> Shape:
    return operand.type.shape if isinstance(operand, Value) else ()


def is_non_negative(operand: Operand) -> bool:
    return operand.is_non_negative if isinstance(operand, Value) else operand >= 0


def is_narrow_float(dtype: DType) -> bool:
    return dtype in _NARROW_FLOAT_RANGES


def is_in_normal_range(number: Number, dtype: DType) -> bool:
    """Whether a narrow float takes `number` with no more harm than its usual rounding."""
    least, largest = _NARROW_FLOAT_RANGES[dtype]
    return number == 0 or not math.isfinite(number) or least <= abs(number) <= largest


def round_float(number: Number, dtype: DType) -> float:
    """The nearest value of a narrow float, which is infinite past its range."""
    if not math.isfinite(number):
        return number
    least, largest = _NARROW_FLOAT_RANGES[dtype]
    _, exponent = math.frexp(max(abs(number), least))
    spacing = math.ldexp(1, exponent - 1 - _FRACTION_BITS[dtype])
    rounded = round(number / spacing) * spacing
    return rounded if abs(rounded) <= largest else math.copysign(math.inf, number)


def _spell_float(number: float, dtype: DType) -> str:
    if math.isfinite(number):
        digits, e, exponent = repr(number).partition("e")
        return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"
    if dtype is f8e4m3:
        if math.isinf(number):
            raise ValueError("f8e4m3 has no infinity; its largest value is 448")
        return "0x7F"
    fraction_bits, sign = _FRACTION_BITS[dtype], 1 << (dtype.bits - 1)
    bits = sign - (1 << fraction_bits)
    if math.isnan(number):
        bits |= 1 << (fraction_bits - 1)
    return f"0x{bits | sign if number < 0 else bits:X}"


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least value and the largest."""
    lowest = -(1 << (dtype.bits - 1)) if dtype.kind == "signed" else 0
    return lowest, lowest + (1 << dtype.bits) - 1


def check_range(number: int, dtype: DType) -> None:
    lowest, highest = integer_range(dtype)
    if not lowest <= number <= highest:
        raise ValueError(f"{number} is outside the range of {dtype}")


def _spell_number(number: Number, dtype: DType) -> str:
    if is_narrow_float(dtype) and math.isfinite(number) and math.isinf(round_float(number, dtype)):
        raise ValueError(f"{number} is outside the range of {dtype}")
    if dtype.is_float:
        return _spell_float(float(number), dtype)
    if isinstance(number, float):
        raise TypeError(f"expected an integer of type {dtype}, found {number}")
    check_range(number, dtype)
    if dtype is bool_:
        return "true" if number else "false"
    return str(int(number))


def constant_tile(rows: Sequence[Any], dtype: DType) -> Value:

    def spell(item: object) -> str:
        if isinstance(item, tuple | list):
            return f"[{', '.join(map(spell, item))}]"
        if (number := as_number(item)) is None:
            raise TypeError(f"a constant tile holds compile-time numbers, not {item!r}")
        return _spell_number(number, dtype)

    literal = spell(rows)
    try:
        shape = np.asarray(rows).shape
    except ValueError:
        raise ValueError("the rows of a constant tile differ in length") from None
    type = TileType(dtype, as_shape(shape))
    return define(f"arith.constant dense<{literal}> : {type.mlir}", type)


def constant(number: Number, type: TileType) -> Value:
    dtype = type.dtype
    if number and is_narrow_float(dtype) and not round_float(number, dtype):
        raise ValueError(f"{number} is too small for {dtype}, in which it would be zero")
    literal = _spell_number(number, dtype)
    if type.shape:
        literal = f"dense<{literal}>"
    suffix = "" if type == TileType(bool_) else f" : {type.mlir}"
    return define(
        f"arith.constant {literal}{suffix}", type, non_negative=dtype is index and number >= 0
    )


def _conversion(source: DType, result: DType) -> str:
    signed = source.kind == "signed"
    if source.is_float and result.is_float:
        return "extf" if source.bits < result.bits else "truncf"
    if source.is_float:
        return "fptosi" if result.kind == "signed" else "fptoui"
    if result.is_float:
        return "sitofp" if signed else "uitofp"
    if index in (source, result):
        return "index_cast" if signed else "index_castui"
    return "trunci" if source.bits > result.bits else "extsi" if signed else "extui"


def cast(value: Value, dtype: DType) -> Value:
    source, type = value.type.dtype, TileType(dtype, value.type.shape)
    if type.mlir == value.type.mlir:
        return value if source is dtype else Value(value.name, type)
    if dtype is index and type.shape:
        raise TypeError(f"expected a scalar, found {value.type}")
    if dtype is bool_:
        test = "cmpf une" if source.is_float else "cmpi ne"
        zero = constant(0, value.type)
        return define(f"arith.{test}, {value.name}, {zero.name} : {value.type.mlir}", type)
    if source.is_float and dtype.is_float and source.bits == dtype.bits:
        value = cast(value, f32)
    elif index in (source, dtype) and (source.is_float or dtype.is_float):
        value = cast(value, i64)
    elif source is index and dtype.bits < 32:
        # MLIR would fold a direct cast with one back to an index, as if no bits were lost.
        value = cast(value, i32)
    conversion = _conversion(value.type.dtype, dtype)
    return define(f"arith.{conversion} {value.name} : {value.type.mlir} to {type.mlir}", type)


def mark_unsigned(text: str, dtype: DType) -> str:
    return f"unsigned {text}" if dtype.kind == "unsigned" else text


def saturate(value: Value, dtype: DType) -> Value:
    if dtype is bool_ or value.type.dtype is bool_:
        return cast(value, dtype)
    if value.type.dtype is index:
        value = cast(value, i64)
    type = TileType(dtype, value.type.shape)
    source, result = mark_unsigned(value.name, value.type.dtype), mark_unsigned(type.mlir, dtype)
    return define(f"tile.saturate {source} : {value.type.mlir} -> {result}", type)


def bitcast(value: Value, dtype: DType) -> Value:
    source, type = value.type.dtype, TileType(dtype, value.type.shape)
    if source is index:
        raise TypeError("an index has no fixed width; convert it with .to()")
    if source.bits != dtype.bits:
        raise TypeError(f"a bitcast keeps the width, which differs for {source} and {dtype}")
    if type.mlir == value.type.mlir:
        return Value(value.name, type)
    return define(f"arith.bitcast {value.name} : {value.type.mlir} to {type.mlir}", type)


def broadcast(value: Value, shape: Shape) -> Value:
    source = value.type.shape
    if source == shape:
        return value
    if len(source) > len(shape) or any(map(operator.mod, shape[::-1], source[::-1])):
        raise ValueError(f"can't broadcast {value.type} to the shape {shape}")
    if value.type.dtype is index:
        value = cast(value, i64)
    type = TileType(value.type.dtype, shape)
    return define(f"tile.broadcast {value.name} : {value.type.mlir} -> {type.mlir}", type)


def convert(operand: Operand, type: TileType) -> Value:
    if isinstance(operand, Value):
        return broadcast(cast(operand, type.dtype), type.shape)
    return constant(operand, type)


def as_element(operand: Operand, dtype: DType, holder: object) -> Value:
    """What `holder` may take without a conversion that could lose something unnoticed."""
    if not isinstance(operand, Value):
        return constant(operand, TileType(dtype))
    if operand.type.dtype not in (dtype, index):
        raise TypeError(
            f"{holder} holds {dtype}, but is given {operand.type}; convert it with .to()"
        )
    return cast(operand, dtype)


def _promote(a: DType, b: DType) -> DType:
    if a is b or b is bool_:
        return a
    if a is bool_:
        return b
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if {a, b} == {u32, index}:
        # An index may have only 32 bits.
        return i64
    narrow, wide = sorted((a, b), key=lambda dtype: (dtype.bits, dtype is not index))
    if a.is_float:
        return f32 if a.bits == b.bits else wide
    if a.kind == b.kind or (wide.kind == "signed" and wide.bits > narrow.bits):
        return wide
    raise TypeError(f"neither of {a} and {b} holds the other; convert one with .to()")


def common_shape(*operands: Operand) -> Shape:
    shapes = [shape_of(operand) for operand in operands]
    if len(distinct := set(shapes) - {()}) < 2:
        return next(iter(distinct), ())
    try:
        return tuple(np.broadcast_shapes(*shapes))
    except ValueError:
        raise ValueError(f"the shapes {' and '.join(map(str, shapes))} don't broadcast") from None


def common_type(*operands: Operand) -> TileType:
    """Python's numbers take the type of the other operands.

    So does an index beside a tile, but it first widens integers to 32 bits.
    """
    shape = common_shape(*operands)
    dtypes = [operand.type.dtype for operand in operands if isinstance(operand, Value)]
    dtype = bool_
    for other in dtypes:
        if not (shape and other is index):
            dtype = _promote(dtype, other)
    if not dtype.is_float and any(isinstance(operand, float) for operand in operands):
        dtype = f32
    elif dtype is bool_ and index in dtypes:
        dtype = i64
    elif dtype.is_integer and dtype.bits < 32 and index in dtypes:
        dtype = i32
    elif dtype is bool_ and any(type(operand) is int for operand in operands):
        dtype = i32 if shape else index
    return TileType(dtype, shape)
