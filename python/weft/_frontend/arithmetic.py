"""Pointwise operations on run-time numbers, with Python's meaning."""

import math
import operator
from dataclasses import replace

from .._dtypes import DType, bool_, f32, f64, i32, i64, index, u32, u64
from . import bounds
from .bounds import integer_range
from .builder import get_builder
from .precision import LARGEST_EXACT, PythonFloat, Use
from .value import (
    Operand,
    TileType,
    Value,
    bounds_of,
    cast,
    common_shape,
    common_type,
    constant,
    convert,
    define,
    for_arithmetic,
    has_strong,
    is_in_normal_range,
    is_index,
    is_narrow_float,
    python_float,
    weaken,
)

# The operations of `arith` for floats, for signed integers and for unsigned ones.
_BINARY = {
    "+": ("addf", "addi", "addi"),
    "-": ("subf", "subi", "subi"),
    "*": ("mulf", "muli", "muli"),
    "//": (None, "floordivsi", "divui"),
    "%": (None, "remsi", "remui"),
    "cdiv": (None, "ceildivsi", "ceildivui"),
    "<<": (None, "shli", "shli"),
    ">>": (None, "shrsi", "shrui"),
    "&": (None, "andi", "andi"),
    "|": (None, "ori", "ori"),
    "^": (None, "xori", "xori"),
    "min": ("minimumf", "minsi", "minui"),
    "max": ("maximumf", "maxsi", "maxui"),
}
_COMPARISONS = {
    "==": ("cmpf oeq", "cmpi eq", "cmpi eq"),
    "!=": ("cmpf une", "cmpi ne", "cmpi ne"),
    "<": ("cmpf olt", "cmpi slt", "cmpi ult"),
    "<=": ("cmpf ole", "cmpi sle", "cmpi ule"),
    ">": ("cmpf ogt", "cmpi sgt", "cmpi ugt"),
    ">=": ("cmpf oge", "cmpi sge", "cmpi uge"),
}
_ON_NUMBERS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_DIVISIONS = ("//", "%", "cdiv")
_ROUNDINGS = ("floor", "ceil", "roundeven")
# Devices have these in f64 too.
_IN_EVERY_WIDTH = (*_ROUNDINGS, "absf", "sqrt", "rsqrt")
# A higher power of a float needn't be unrolled.
_MAX_UNROLLED_POWER = 64


def kind_column(dtype: DType) -> int:
    return 0 if dtype.is_float else 1 if dtype.kind == "signed" else 2


def _operand_type(*operands: Operand) -> TileType:
    dtype, shape = common_type(*operands)
    return TileType(for_arithmetic(dtype), shape)


def _number_type(*operands: Operand) -> TileType:
    type = _operand_type(*operands)
    return common_type(*operands, 0) if type.dtype is bool_ else type


def _float_type(*operands: Operand) -> TileType:
    return _operand_type(*operands, 0.0)


def _elementary_type(*operands: Operand) -> TileType:
    type = _float_type(*operands)
    if isinstance(type.dtype, PythonFloat):
        return type._replace(dtype=python_float(is_elementary=True))
    return type


def note_magnified(dtype: DType) -> None:
    get_builder().precision.note(Use.MAGNIFIED, dtype)


def _note_difference(type: TileType, a: Operand, b: Operand) -> None:
    """Of a sum or a comparison too. Tiles, and the likes of `1 - beta`, are too common for f64."""
    note_magnified(type.dtype)
    if not type.shape and all(
        isinstance(x, Value) or LARGEST_EXACT < abs(x) < math.inf for x in (a, b)
    ):
        get_builder().precision.note(Use.EXPOSES_ARGUMENT, type.dtype)


def _operands(type: TileType, *operands: Operand) -> str:
    names = ", ".join(convert(operand, type).name for operand in operands)
    is_fast = type.dtype.is_float and get_builder().fast_math
    return f"{names}{' fastmath<contract,afn>' if is_fast else ''} : {type.mlir}"


def _working_type(type: TileType, *operands: Operand) -> TileType:
    """f32 in place of a narrower float that would spoil an integer or a Python number."""

    def is_spoiled(operand: Operand) -> bool:
        if not isinstance(operand, Value):
            return not is_in_normal_range(operand, type.dtype)
        return operand.type.dtype.is_integer and operand.type.dtype.bits >= type.dtype.bits

    needs_f32 = is_narrow_float(type.dtype) and any(map(is_spoiled, operands))
    return TileType(f32, type.shape) if needs_f32 else type


def _compute(operation: str, type: TileType, a: Operand, b: Operand) -> Value:
    working = _working_type(type, a, b)
    return cast(define(f"{operation} {_operands(working, a, b)}", working), type.dtype)


def _may_not_hold_index(type: TileType, a: Operand, b: Operand) -> bool:
    return type.dtype in (i32, u32, u64) and any(
        is_index(x) and not integer_range(type.dtype).holds(bounds_of(x)) for x in (a, b)
    )


def _clamp(position: Value, dtype: DType, *, below: bool = True, above: bool = True) -> Value:
    """Converts an index, which stops at those ends of `dtype`."""
    lowest, highest = integer_range(dtype)
    if below and not position.is_non_negative:
        position = binary("max", position, lowest)
    if above and dtype is not u64:
        position = binary("min", position, highest)
    return cast(position, dtype)


def _is_outside(position: Value, dtype: DType, *, below: bool, above: bool) -> Value | None:
    """Whether an index is past those ends of `dtype`. None says that it can't be."""
    lowest, highest = integer_range(dtype)
    tests = []
    if below and not position.is_non_negative:
        tests.append(compare("<", position, lowest))
    if above and dtype is not u64:
        tests.append(compare(">", position, highest))
    return binary("|", *tests) if len(tests) == 2 else next(iter(tests), None)


def _compare_with_index(symbol: str, tile: Value, position: Value) -> Value:
    """Exact, though the elements keep their width."""
    dtype = tile.type.dtype
    if dtype is i32 and position.is_non_negative and symbol in ("<", ">="):
        # The mask at an extent takes one comparison for each element, and nothing more.
        last = _clamp(binary("-", position, 1), dtype, below=False)
        return compare("<=" if symbol == "<" else ">", tile, last)
    # Past one end, clamping gives the right answer. Past the other, the test does, and leaving the
    # index alone keeps what the compiler knows of its alignment.
    below, above = symbol not in ("<", ">="), symbol not in (">", "<=")
    result = compare(symbol, tile, _clamp(position, dtype, below=not below, above=not above))
    if (outside := _is_outside(position, dtype, below=below, above=above)) is None:
        return result
    if symbol in ("<", ">", "!="):
        return binary("|", result, outside)
    return binary("&", result, invert(outside))


def _divide_by_index(tile: Value, divisor: Value) -> Value:
    """`//` without a 64-bit division. An unsigned tile needs a divisor that is not negative."""
    dtype = tile.type.dtype
    quotient = binary("//", tile, _clamp(divisor, dtype))
    if (outside := _is_outside(divisor, dtype, below=True, above=True)) is None:
        return quotient
    if dtype is not i32:
        return select(outside, 0, quotient)
    is_negative = select(compare("<", divisor, 0), compare(">", tile, 0), compare("<", tile, 0))
    return select(outside, negate(cast(is_negative, dtype)), quotient)


def _binary_with_index(symbol: str, type: TileType, a: Value, b: Value) -> Value:
    """For an operation whose result depends on the bits of an index that `type` lacks."""
    dtype = type.dtype
    if symbol in ("min", "max"):
        return binary(symbol, *(_clamp(x, dtype) if is_index(x) else x for x in (a, b)))
    if symbol in ("//", "%") and is_index(b) and (dtype is i32 or b.is_non_negative):
        quotient = _divide_by_index(cast(a, dtype), b)
        return quotient if symbol == "//" else binary("-", a, binary("*", quotient, b))
    a, b = (cast(x, u64 if dtype is u64 else i64) for x in (a, b))
    return cast(binary(symbol, a, b), dtype)


def _is_negated(symbol: str, a: Operand, b: Operand) -> bool:
    """Whether the result is written like `-2 * n` or `-n - 1`."""

    def is_low(x: Operand) -> bool:
        return x.is_negated if isinstance(x, Value) else x < 0

    def is_high(x: Operand) -> bool:
        return not x.is_negated if isinstance(x, Value) else x >= 0

    if symbol in ("*", "//", "cdiv"):
        return (is_low(a) and is_high(b)) or (is_high(a) and is_low(b))
    if symbol == "+":
        return all(is_low(x) or x == 0 for x in (a, b)) and any(map(is_low, (a, b)))
    return symbol == "-" and is_low(a) and is_high(b)


def _shift(symbol: str, operation: str, type: TileType, a: Operand, count: Operand) -> Value:
    """By the width or more, which `arith` leaves undefined, it shifts every bit out."""
    last = type.dtype.bits - 1
    if not isinstance(count, Value) and count < 0:
        raise ValueError("negative shift count")
    if bounds.Bounds(0, last).holds(bounds_of(count)):
        return define(f"arith.{operation} {_operands(type, a, count)}", type)
    # A scalar count stays one. As an unsigned number, a negative count is too large.
    own = TileType(type.dtype, common_shape(count))
    if _may_not_hold_index(type, count, 0):
        own = TileType(index)
    elif not isinstance(count, Value):
        count = last + 1
    operands = _operands(own, count, last)
    limited = define(f"arith.minui {operands}", own)
    result = define(f"arith.{operation} {_operands(type, a, limited)}", type)
    if symbol == ">>" and type.dtype.kind == "signed":
        return result
    return select(define(f"arith.cmpi ule, {operands}", TileType(bool_, own.shape)), result, 0)


def _integer_binary(symbol: str, type: TileType, a: Operand, b: Operand) -> Value:
    if isinstance(a, Value) and isinstance(b, Value):
        needs_high_bits = symbol in (*_DIVISIONS, "min", "max") or (symbol == ">>" and is_index(a))
        if needs_high_bits and _may_not_hold_index(type, a, b):
            return _binary_with_index(symbol, type, a, b)
    # Unsigned division is cheaper, and the compiler's analyses follow it.
    is_natural = type.dtype is index and min(bounds_of(a).low, bounds_of(b).low) >= 0
    operation = _BINARY[symbol][
        2 if is_natural and symbol in _DIVISIONS else kind_column(type.dtype)
    ]
    assert operation is not None
    if operation == "remsi":
        # Python's remainder has the sign of the divisor.
        return binary("-", a, binary("*", binary("//", a, b), b))
    if symbol in ("<<", ">>"):
        return _shift(symbol, operation, type, a, b)
    if symbol in _DIVISIONS and isinstance(b, Value) and not get_builder().is_on_host:
        get_builder().block.is_speculatable = False
    return define(f"arith.{operation} {_operands(type, a, b)}", type)


def binary(symbol: str, a: Operand, b: Operand) -> Value:
    type = common_type(a, b) if symbol in "&|^" else _number_type(a, b)
    if type.dtype.is_float:
        if (operation := _BINARY[symbol][0]) is None:
            raise TypeError(f"'{symbol}' takes integers, not {type}")
        if symbol in ("+", "-"):
            _note_difference(type, a, b)
        return _compute(f"arith.{operation}", type, a, b)
    if symbol in _DIVISIONS and b == 0:
        raise ZeroDivisionError("division by zero")
    result = _integer_binary(symbol, type, a, b)
    known = bounds.combine(symbol, bounds_of(a), bounds_of(b))
    operands_fit = all(integer_range(type.dtype).holds(bounds_of(x)) for x in (a, b))
    if type.dtype is not index and (known.magnitude >= bounds.ANY.high or not operands_fit):
        # It may have wrapped.
        known = bounds.ANY
    is_negated = type.dtype.kind == "signed" and _is_negated(symbol, a, b)
    return replace(result, bounds=known, is_negated=is_negated, is_strong=has_strong(a, b))


def divide(a: Operand, b: Operand) -> Value:
    return _compute("arith.divf", _float_type(a, b), a, b)


def _multiply_out(base: Operand, exponent: int) -> Value:
    if exponent < 2:
        return convert(base if exponent else 1, _number_type(base))
    half = _multiply_out(base, exponent // 2)
    square = binary("*", half, half)
    return binary("*", square, base) if exponent % 2 else square


def _raise_integer(base: Operand, exponent: Operand) -> Value:
    """By squaring, once for each bit that the exponent may have."""
    low, high = bounds_of(exponent)
    if low < 0 and isinstance(exponent, Value):
        if exponent.type.shape:
            raise TypeError(
                "an integer's exponents may be negative here; use weft.maximum(exponents, 0), or a "
                "float as the base"
            )
        is_valid = compare(">=", exponent, 0)
        get_builder().add(f'cf.assert {is_valid.name}, "an integer\'s exponent is negative"')
    type = TileType(common_type(base, exponent).dtype, common_shape(base, exponent))
    result, square = convert(1, type), convert(base, type)
    if not isinstance(base, Value) and base == 2:
        return binary("<<", result, exponent)
    for bit in range(high.bit_length()):
        product = binary("*", result, square)
        if isinstance(exponent, Value):
            is_set = compare("!=", binary("&", binary(">>", exponent, bit), 1), 0)
            result = select(is_set, product, result)
        elif int(exponent) >> bit & 1:
            result = product
        square = binary("*", square, square)
    # The squares may wrap, unlike other indices.
    return replace(result, bounds=bounds.ANY)


def power(base: Operand, exponent: Operand) -> Value:
    if isinstance(exponent, int) and 0 <= exponent <= _MAX_UNROLLED_POWER:
        return _multiply_out(base, exponent)
    is_float = common_type(base, exponent).dtype.is_float
    if not is_float and (isinstance(exponent, Value) or exponent >= 0):
        return _raise_integer(base, exponent)
    if not isinstance(exponent, Value):
        type = _float_type(base)
        # Devices have no `pow` in f64, which a Python float may turn out to be.
        is_plain = type.dtype is f64 or isinstance(type.dtype, PythonFloat) or exponent == -1
        if is_plain and abs(exponent) == 0.5:
            return apply_math("sqrt" if exponent > 0 else "rsqrt", base)
        if is_plain and abs(exponent) <= _MAX_UNROLLED_POWER and exponent == int(exponent):
            product = _multiply_out(convert(base, type), abs(int(exponent)))
            return divide(1, product) if exponent < 0 else product
    return _compute("math.powf", _elementary_type(base, exponent), base, exponent)


def _compare_with_number(symbol: str, value: Value, number: float) -> Value | None:
    """An integer, exactly, with a float or with a number that its type can't hold."""
    low, high = integer_range(value.type.dtype)
    is_inside = low <= number <= high
    if is_inside and isinstance(number, int):
        return None
    if is_inside and (number == int(number) or symbol not in ("==", "!=")):
        return compare(symbol, value, (math.ceil if symbol in ("<", ">=") else math.floor)(number))
    # Every value gives the same answer.
    return constant(_ON_NUMBERS[symbol](low, number), TileType(bool_, value.type.shape))


def compare(symbol: str, a: Operand, b: Operand) -> Value:
    if not isinstance(a, Value):
        symbol, a, b = _MIRRORED[symbol], b, a
    if isinstance(a, Value) and not isinstance(b, Value):
        exact = _compare_with_number(symbol, a, b) if a.type.dtype.is_integer else None
        if exact:
            return exact
    # It is exact without widening a tile.
    a, b = (weaken(x) if isinstance(x, Value) else x for x in (a, b))
    type = _working_type(_operand_type(a, b), a, b)
    if isinstance(a, Value) and isinstance(b, Value) and _may_not_hold_index(type, a, b):
        if is_index(a):
            symbol, a, b = _MIRRORED[symbol], b, a
        return _compare_with_index(symbol, cast(a, type.dtype), b)
    _note_difference(type, a, b)
    test = _COMPARISONS[symbol][kind_column(type.dtype)]
    return define(f"arith.{test}, {_operands(type, a, b)}", TileType(bool_, type.shape))


def negate(value: Value) -> Value:
    if value.type.dtype.is_float:
        type = _operand_type(value)
        return define(f"arith.negf {_operands(type, value)}", type)
    result = binary("-", 0, value)
    return replace(result, is_negated=result.type.dtype.kind == "signed" and not value.is_negated)


def invert(value: Value) -> Value:
    dtype = value.type.dtype
    ones = True if dtype is bool_ else -1 if dtype.kind != "unsigned" else (1 << dtype.bits) - 1
    # `~n` is `-n - 1`, which is a way to count from the end.
    is_negated = dtype.kind == "signed" and not value.is_negated
    return replace(binary("^", value, ones), is_negated=is_negated)


def absolute(value: Value) -> Value:
    if value.type.dtype.is_float:
        return apply_math("absf", value)
    return binary("max", value, negate(value)) if value.type.dtype.kind == "signed" else value


def apply_math(function: str, operand: Operand) -> Value:
    type = (_float_type if function in _IN_EVERY_WIDTH else _elementary_type)(operand)
    if function in _ROUNDINGS:
        note_magnified(type.dtype)
        get_builder().precision.note(Use.EXPOSES_ARGUMENT, type.dtype)
    return define(f"math.{function} {_operands(type, operand)}", type)


def select(condition: Operand, a: Operand, b: Operand) -> Value:
    dtype = common_type(a, b).dtype
    shape = common_shape(condition, a, b)
    type, test = TileType(dtype, shape), TileType(bool_, shape)
    condition = condition if isinstance(condition, Value) else bool(condition)
    names = [convert(condition, test).name, convert(a, type).name, convert(b, type).name]
    types = f"{test.mlir}, {type.mlir}" if shape else type.mlir
    known = bounds_of(a).join(bounds_of(b)) if dtype is index else bounds.ANY
    result = define(f"arith.select {', '.join(names)} : {types}", type, known)
    return replace(result, is_strong=has_strong(a, b))
