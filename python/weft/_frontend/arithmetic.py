"""Pointwise operations and products on run-time numbers, with Python's meaning."""

from .._dtypes import DType, bool_, f32, f64, i32, i64, index
from .builder import get_builder
from .value import (
    Operand,
    TileType,
    Value,
    broadcast,
    common_shape,
    common_type,
    constant,
    convert,
    define,
    is_non_negative,
    mark_unsigned,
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
_DIVISIONS = ("//", "%", "cdiv")
# A higher power of an integer is rarely meant, and one of a float needn't be unrolled.
_MAX_UNROLLED_POWER = 64


def kind_column(dtype: DType) -> int:
    return 0 if dtype.is_float else 1 if dtype.kind == "signed" else 2


def _number_type(*operands: Operand) -> TileType:
    type = common_type(*operands)
    return common_type(*operands, 0) if type.dtype is bool_ else type


def _float_type(*operands: Operand) -> TileType:
    return common_type(*operands, 0.0)


def _operands(type: TileType, *operands: Operand) -> str:
    names = ", ".join(convert(operand, type).name for operand in operands)
    is_fast = type.dtype.is_float and get_builder().fast_math
    return f"{names}{' fastmath<contract,afn>' if is_fast else ''} : {type.mlir}"


def binary(symbol: str, a: Operand, b: Operand) -> Value:
    type = common_type(a, b) if symbol in "&|^" else _number_type(a, b)
    signs = [type.dtype is index and is_non_negative(operand) for operand in (a, b)]
    natural = any(signs) if symbol in ("max", "&") else all(signs) and symbol not in ("-", "<<")
    column = 2 if natural and symbol in _DIVISIONS else kind_column(type.dtype)
    operation = _BINARY[symbol][column]
    if operation is None:
        raise TypeError(f"'{symbol}' takes integers, not {type}")
    if symbol in _DIVISIONS and b == 0:
        raise ZeroDivisionError("division by zero")
    if operation == "remsi":
        # Python's remainder has the sign of the divisor.
        return binary("-", a, binary("*", binary("//", a, b), b))
    if symbol in _DIVISIONS and isinstance(b, Value) and not get_builder().is_on_host:
        get_builder().block.is_speculatable = False
    return define(f"arith.{operation} {_operands(type, a, b)}", type, non_negative=natural)


def divide(a: Operand, b: Operand) -> Value:
    type = _float_type(a, b)
    return define(f"arith.divf {_operands(type, a, b)}", type)


def power(base: Operand, exponent: Operand) -> Value:
    if isinstance(exponent, int) and 0 <= exponent <= _MAX_UNROLLED_POWER:
        type = _number_type(base)
        if exponent < 2:
            return convert(base if exponent else 1, type)
        half = power(base, exponent // 2)
        square = binary("*", half, half)
        return binary("*", square, base) if exponent % 2 else square
    type = common_type(base, exponent)
    if not type.dtype.is_float:
        raise TypeError(f"an integer's exponent must be a constant from 0 to {_MAX_UNROLLED_POWER}")
    return define(f"math.powf {_operands(type, base, exponent)}", type)


def compare(symbol: str, a: Operand, b: Operand) -> Value:
    type = common_type(a, b)
    test = _COMPARISONS[symbol][kind_column(type.dtype)]
    return define(f"arith.{test}, {_operands(type, a, b)}", TileType(bool_, type.shape))


def negate(value: Value) -> Value:
    if value.type.dtype.is_float:
        return define(f"arith.negf {_operands(value.type, value)}", value.type)
    return binary("-", 0, value)


def invert(value: Value) -> Value:
    dtype = value.type.dtype
    ones = True if dtype is bool_ else -1 if dtype.kind != "unsigned" else (1 << dtype.bits) - 1
    return binary("^", value, ones)


def absolute(value: Value) -> Value:
    if value.type.dtype.is_float:
        return apply_math("absf", value)
    return binary("max", value, negate(value)) if value.type.dtype.kind == "signed" else value


def apply_math(function: str, operand: Operand) -> Value:
    type = _float_type(operand)
    return define(f"math.{function} {_operands(type, operand)}", type)


def select(condition: Operand, a: Operand, b: Operand) -> Value:
    dtype = common_type(a, b).dtype
    shape = common_shape(condition, a, b)
    if shape and dtype is index:
        dtype = i64 if isinstance(a, Value) or isinstance(b, Value) else i32
    type, test = TileType(dtype, shape), TileType(bool_, shape)
    names = [convert(condition, test).name, convert(a, type).name, convert(b, type).name]
    types = f"{test.mlir}, {type.mlir}" if shape else type.mlir
    natural = dtype is index and is_non_negative(a) and is_non_negative(b)
    return define(f"arith.select {', '.join(names)} : {types}", type, non_negative=natural)


def _marked(value: Value) -> str:
    return mark_unsigned(value.name, value.type.dtype)


def fma(a: Operand, b: Operand, c: Operand, dtype: DType | None) -> Value:
    operands = (a, b, c)
    if dtype is None and isinstance(c, Value):
        dtype = c.type.dtype
    elif dtype is None:
        scalars = (Value("", TileType(x.type.dtype)) if isinstance(x, Value) else x for x in (a, b))
        dtype = _number_type(*scalars, c).dtype
    values = [x if isinstance(x, Value) else constant(x, TileType(dtype)) for x in operands]
    rank = max(len(value.type.shape) for value in values)
    padded = [(1,) * (rank - len(value.type.shape)) + value.type.shape for value in values]
    type = TileType(dtype, tuple(map(max, *padded)))
    types = ", ".join(value.type.mlir for value in values)
    return define(f"tile.fma {', '.join(map(_marked, values))} : {types} -> {type.mlir}", type)


def product_type(a: Operand, b: Operand) -> TileType:
    """The type of `a @ b`, whose sums are at least 32 bits wide."""
    left, right = common_type(a), common_type(b)
    batch = max(left.shape[:-2], right.shape[:-2])
    if (
        not {len(left.shape), len(right.shape)} <= {2, 3}
        or left.shape[-1] != right.shape[-2]
        or not {left.shape[:-2], right.shape[:-2]} <= {(), (1,), batch}
    ):
        raise ValueError(
            f"a matrix product takes MxK and KxN tiles, perhaps with a batch in front, not {left} "
            f"and {right}"
        )
    dtypes = (left.dtype, right.dtype)
    if any(dtype.is_float for dtype in dtypes):
        sums = f64 if f64 in dtypes else f32
    else:
        sums = i64 if any(dtype.bits == 64 for dtype in dtypes) else i32
    return TileType(sums, (*batch, left.shape[-2], right.shape[-1]))


def mma(a: Operand, b: Operand, c: Operand = 0, *, tf32: bool = False) -> Value:
    type = product_type(a, b)
    sums = c if isinstance(c, Value) else constant(c, type)
    if sums.type.shape != type.shape:
        raise ValueError(f"the product has shape {type.shape}, but is added to {sums.type}")
    assert isinstance(a, Value) and isinstance(b, Value)
    a, b = (broadcast(x, type.shape[:-2] + x.type.shape[-2:]) for x in (a, b))
    operands = f"{_marked(a)}, {_marked(b)}, {sums.name}{' {tf32}' if tf32 else ''}"
    types = f"{a.type.mlir}, {b.type.mlir}, {sums.type.mlir}"
    return define(f"tile.mma {operands} : {types}", sums.type)
