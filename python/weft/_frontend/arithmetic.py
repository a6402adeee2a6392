"""Pointwise operations and products on run-time numbers, with Python's meaning."""

from .._dtypes import DType, bool_, f32, f64, i32, i64, index, u32, u64
from .builder import get_builder
from .value import (
    Operand,
    TileType,
    Value,
    broadcast,
    cast,
    common_shape,
    common_type,
    constant,
    convert,
    define,
    integer_range,
    is_in_normal_range,
    is_narrow_float,
    is_non_negative,
    mark_unsigned,
    round_float,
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
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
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


def _is_index(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.type.dtype is index


def _may_not_hold_index(type: TileType, a: Operand, b: Operand) -> bool:
    return type.dtype in (i32, u32, u64) and (_is_index(a) or _is_index(b))


def _beside_limits(position: Value, dtype: DType) -> Value:
    """An index in a type that also holds the limits of `dtype`, on any target."""
    return position if dtype is i32 else cast(position, i64)


def _clamp(position: Value, dtype: DType, *, below: bool = True, above: bool = True) -> Value:
    """Converts an index, which stops at those ends of `dtype`."""
    lowest, highest = integer_range(dtype)
    if below and not position.is_non_negative:
        position = binary("max", position, lowest)
    if above and dtype is not u64:
        position = binary("min", _beside_limits(position, dtype), highest)
    return cast(position, dtype)


def _is_outside(position: Value, dtype: DType, *, below: bool, above: bool) -> Value | None:
    """Whether an index is past those ends of `dtype`. None says that it can't be."""
    lowest, highest = integer_range(dtype)
    tests = []
    if below and not position.is_non_negative:
        tests.append(compare("<", position, lowest))
    if above and dtype is not u64:
        tests.append(compare(">", _beside_limits(position, dtype), highest))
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
    return select(outside, select(is_negative, -1, 0), quotient)


def _binary_with_index(symbol: str, type: TileType, a: Value, b: Value) -> Value:
    """For an operation whose result depends on the bits of an index that `type` lacks."""
    dtype = type.dtype
    if symbol in ("min", "max"):
        return binary(symbol, *(_clamp(x, dtype) if _is_index(x) else x for x in (a, b)))
    if symbol in ("//", "%") and _is_index(b) and (dtype is i32 or b.is_non_negative):
        quotient = _divide_by_index(cast(a, dtype), b)
        return quotient if symbol == "//" else binary("-", a, binary("*", quotient, b))
    a, b = (cast(x, u64 if dtype is u64 else i64) for x in (a, b))
    return cast(binary(symbol, a, b), dtype)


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
    if type.dtype.is_float:
        return _compute(f"arith.{operation}", type, a, b)
    if isinstance(a, Value) and isinstance(b, Value):
        needs_high_bits = symbol in (*_DIVISIONS, "min", "max") or (symbol == ">>" and _is_index(a))
        if needs_high_bits and _may_not_hold_index(type, a, b):
            return _binary_with_index(symbol, type, a, b)
        if needs_high_bits and {a.type.dtype, b.type.dtype} == {u32, index}:
            result = binary(symbol, cast(a, i64), cast(b, i64))
            fits_index = symbol == "min" or (symbol == "%" and _is_index(b))
            return cast(result, index) if fits_index else result
    if operation == "remsi":
        # Python's remainder has the sign of the divisor.
        return binary("-", a, binary("*", binary("//", a, b), b))
    if symbol in _DIVISIONS and isinstance(b, Value) and not get_builder().is_on_host:
        get_builder().block.is_speculatable = False
    return define(f"arith.{operation} {_operands(type, a, b)}", type, non_negative=natural)


def divide(a: Operand, b: Operand) -> Value:
    return _compute("arith.divf", _float_type(a, b), a, b)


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
    return _compute("math.powf", type, base, exponent)


def compare(symbol: str, a: Operand, b: Operand) -> Value:
    type = _working_type(common_type(a, b), a, b)
    if isinstance(a, Value) and isinstance(b, Value) and _may_not_hold_index(type, a, b):
        if _is_index(a):
            symbol, a, b = _MIRRORED[symbol], b, a
        return _compare_with_index(symbol, cast(a, type.dtype), b)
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
    condition = condition if isinstance(condition, Value) else bool(condition)
    names = [convert(condition, test).name, convert(a, type).name, convert(b, type).name]
    types = f"{test.mlir}, {type.mlir}" if shape else type.mlir
    natural = dtype is index and is_non_negative(a) and is_non_negative(b)
    return define(f"arith.select {', '.join(names)} : {types}", type, non_negative=natural)


def _marked(value: Value) -> str:
    return mark_unsigned(value.name, value.type.dtype)


def _fma_operand(operand: Operand, result: DType, has_f64: bool) -> Value:
    """A number takes a narrow result's type, which is the fastest, only if that is exact."""
    if isinstance(operand, Value):
        return cast(operand, i64) if _is_index(operand) else operand
    if not result.is_float or (is_narrow_float(result) and round_float(operand, result) == operand):
        return constant(operand, TileType(result))
    return constant(operand, TileType(f64 if has_f64 else f32))


def fma(a: Operand, b: Operand, c: Operand, dtype: DType | None) -> Value:
    operands = (a, b, c)
    if dtype is None and isinstance(c, Value) and not _is_index(c):
        dtype = c.type.dtype
    elif dtype is None:
        # Their shapes need not broadcast as NumPy's do.
        stand_ins = (
            Value("", TileType(x.type.dtype, (1,) * len(x.type.shape)))
            if isinstance(x, Value)
            else x
            for x in operands
        )
        dtype = _number_type(*stand_ins).dtype
    if dtype is index:
        return binary("+", binary("*", a, b), c)
    has_f64 = f64 in (dtype, *(x.type.dtype for x in operands if isinstance(x, Value)))
    values = [_fma_operand(x, dtype, has_f64) for x in operands]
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
    elif all(dtype.kind == "unsigned" for dtype in dtypes):
        bits = max(dtype.bits for dtype in dtypes)
        sums = u64 if bits == 64 else u32 if bits > 8 else i32
    else:
        sums = i64 if any(dtype in (u32, i64, u64) for dtype in dtypes) else i32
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
