"""Sines and logarithms of a Python float that is held in f64.

Devices have these functions only in f32, and rounding the argument first can ruin the result: f32
moves 1e9 + 0.5 by half a radian, and takes 1 + 1e-9 for 1. So the argument is reduced in f64.
"""

import math
import sys

from .._dtypes import f32, f64, i32, i64
from .arithmetic import apply_math, binary, compare, divide, negate, note_magnified, select
from .builder import get_builder
from .precision import PythonFloat, Use
from .products import fma
from .value import Operand, TileType, Value, bitcast, cast, python_float

# What f64 lacks of 2 pi.
_TAU_REST = 2.4492935982947064e-16
_FRACTION_BITS = 52
# The bits of the square root of 1/2.
_ROOT_HALF = 0x3FE6A09E667F3BCD


def _find_wide(operand: Operand) -> Value | None:
    """The operand as plain f64, if it has that width while the function's result has not."""
    if not isinstance(operand, Value) or not isinstance(operand.type.dtype, PythonFloat):
        return None
    if operand.type.dtype.bits < 64 or python_float(is_elementary=True).bits == 64:
        return None
    return Value(operand.name, TileType(f64, operand.type.shape))


def apply_periodic(function: str, operand: Operand) -> Value:
    """`sin` or `cos`."""
    if isinstance(operand, Value):
        if not operand.type.dtype.is_float:
            operand = cast(operand, python_float())
        note_magnified(operand.type.dtype)
        get_builder().precision.note(Use.EXPOSES_ARGUMENT, operand.type.dtype)
    if (angle := _find_wide(operand)) is None:
        return apply_math(function, operand)
    turns = negate(apply_math("roundeven", binary("*", angle, 1 / math.tau)))
    rest = fma(turns, _TAU_REST, fma(turns, math.tau, angle, f64), f64)
    return cast(apply_math(function, cast(rest, f32)), python_float(is_elementary=True))


def _take_log2_of_integer(n: Value) -> Value:
    """It is a whole number only at a power of two, so that `floor` and `ceil` count bits."""
    rough = cast(apply_math("log2", cast(n, f32)), f32)
    is_positive = compare(">", n, 0)
    whole = apply_math("roundeven", select(is_positive, rough, 0.0))
    count = cast(cast(whole, i32), n.type.dtype)
    is_below = compare("==", binary(">>", n, count), 0)
    is_above = compare("!=", binary(">>", binary("-", n, 1), count), 0)
    below = binary("min", rough, binary("*", whole, 1 - 2.0**-23))
    above = binary("max", rough, binary("*", whole, 1 + 2.0**-23))
    exact = select(is_below, below, select(is_above, above, whole))
    return cast(select(is_positive, exact, rough), python_float(is_elementary=True))


def apply_logarithm(function: str, operand: Operand) -> Value:
    """`log` or `log2`."""
    is_integer = isinstance(operand, Value) and operand.type.dtype.is_integer
    if is_integer and function == "log2" and python_float(is_elementary=True).bits < 64:
        assert isinstance(operand, Value)
        return _take_log2_of_integer(operand)
    if isinstance(operand, Value):
        get_builder().precision.note(Use.EXPOSES_ARGUMENT, operand.type.dtype)
    if (x := _find_wide(operand)) is None:
        return apply_math(function, operand)
    # x is 2**exponent * (high + low), where the f32 `high` is near 1. Zero, infinity, NaN and
    # negative numbers are left to the device's function.
    is_ordinary = binary("&", compare(">=", x, sys.float_info.min), compare("<", x, math.inf))
    bits = bitcast(x, i64)
    exponent = binary(">>", binary("-", bits, _ROOT_HALF), _FRACTION_BITS)
    exponent = select(is_ordinary, exponent, 0)
    fraction = bitcast(binary("-", bits, binary("<<", exponent, _FRACTION_BITS)), f64)
    high = cast(fraction, f32)
    low = cast(binary("-", fraction, cast(high, f64)), f32)
    scale = 1.0 if function == "log" else 1 / math.log(2)
    # log(high + low) is log(high) + low / high, to within the square of that.
    correction = select(is_ordinary, divide(binary("*", low, scale), high), 0.0)
    near_one = binary("+", apply_math(function, high), correction)
    whole = binary("*", cast(exponent, f32), scale * math.log(2))
    return cast(binary("+", near_one, whole), python_float(is_elementary=True))
