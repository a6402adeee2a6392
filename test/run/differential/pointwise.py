"""Constants, arithmetic and casts.

Nothing here is undefined, or depends on the sign of a computed zero or the bits of a computed NaN.
"""

import math

from .builder import FLOATS, INTEGERS, LEAVES, PRODUCERS, Builder, register
from .ir import Type, Value, join

INTEGER_OPS = ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
DIVISIONS = ["divsi", "divui", "remsi", "remui", "ceildivsi", "floordivsi"]
FLOAT_OPS = ["addf", "subf", "mulf"] * 3 + ["maximumf", "minimumf", "maxnumf", "minnumf"]
EXACT_FUNCTIONS = ["absf", "floor", "ceil", "trunc", "round", "roundeven"]
FUNCTIONS = ["exp", "exp2", "expm1", "tanh", "erf", "sin", "cos"]
POSITIVE_FUNCTIONS = ["sqrt", "rsqrt", "log", "log2", "log10", "log1p"]


def draw_number(b, type_):
    return b.randint(-6, 6) / 4 if type_.is_float else b.randint(-7, 7)


def mark(b, value):
    """An operand of an op that may read it as unsigned."""
    return f"unsigned {value}" if not value.type.is_float and b.chance(0.3) else str(value)


@register(LEAVES, 1)
def constant(b, type_, exact):
    if type_.element == "i1" or not 1 < math.prod(type_.shape) <= 64 or b.chance(0.6):
        return b.constant(type_, draw_number(b, type_))

    def nest(shape):
        return [nest(shape[1:]) for _ in range(shape[0])] if shape else draw_number(b, type_)

    text = f"arith.constant dense<{nest(type_.shape)}> : {type_}"
    return b.emit(type_, text, exact=not type_.is_float)


@register(LEAVES, 1)
def scalar_argument(b, type_, exact):
    if type_.shape:
        return None
    word = str(b.randint(0, 1) if type_.element == "i1" else draw_number(b, type_))
    return Value(b.argument(type_.element, word).name, type_, not type_.is_float)


@register(PRODUCERS, 6)
def integer_op(b, type_, exact):
    if type_.is_float:
        return None
    x = b.make(type_, exact)
    if type_.bits == 1:
        return b.apply(f"arith.{b.choice(['andi', 'ori', 'xori'])}", x, b.make(type_, exact))
    if b.chance(0.1):
        return b.apply(f"math.{b.choice(['absi', 'ctlz', 'cttz', 'ctpop'])}", x)
    y = b.make(type_, exact)
    if b.chance(0.15):
        op = b.choice(["shli", "shrsi", "shrui"])
        return b.apply(f"arith.{op}", x, b.apply("arith.andi", y, min(type_.bits - 1, 7)))
    if b.chance(0.15):
        divisor = b.apply("arith.ori", b.apply("arith.andi", y, 7), 1)
        return b.apply(f"arith.{b.choice(DIVISIONS)}", x, divisor)
    return b.apply(f"arith.{b.choice(INTEGER_OPS)}", x, y)


@register(PRODUCERS, 0.6)
def high_product(b, type_, exact):
    """The second result of an op."""
    if type_.is_float or type_.bits == 1:
        return None
    x, y = b.make(type_, exact), b.make(type_, exact)
    results = [b.value(type_, x.exact and y.exact) for _ in range(2)]
    b.statement(f"arith.mul{b.choice('su')}i_extended {x}, {y} : {type_}", results=results)
    return results[1]


def make_positive(b, type_):
    return b.apply("arith.addf", b.apply("math.absf", b.make(type_)), 0.5)


@register(PRODUCERS, 6)
def float_op(b, type_, exact):
    if not type_.is_float:
        return None
    x, kind = b.make(type_), b.random()
    if kind < 0.1:
        flags = b.choice(["", " fastmath<afn>"])
        return b.apply("arith.divf", x, make_positive(b, type_), flags=flags)
    if kind < 0.15:
        return b.apply("arith.negf", x)
    if kind < 0.25:
        product = b.apply("arith.mulf", x, b.make(type_), flags=" fastmath<contract>")
        operands = b.sample([product, b.make(type_)], 2)
        op = b.choice(["arith.addf", "arith.subf"])
        return b.apply(op, *operands, flags=" fastmath<contract>")
    if kind < 0.3:
        return b.apply("math.fma", x, b.make(type_), b.make(type_))
    return b.apply(f"arith.{b.choice(FLOAT_OPS)}", x, b.make(type_))


@register(PRODUCERS, 2)
def function(b, type_, exact):
    if not type_.is_float:
        return None
    if type_.element == "f64" or b.chance(0.3):
        return b.apply(f"math.{b.choice(EXACT_FUNCTIONS)}", b.make(type_))
    flags = b.choice(["", "", " fastmath<afn>"])
    if b.chance(0.5):
        return b.apply(f"math.{b.choice(FUNCTIONS)}", b.make(type_), flags=flags)
    return b.apply(f"math.{b.choice(POSITIVE_FUNCTIONS)}", make_positive(b, type_), flags=flags)


@register(PRODUCERS, 20)
def compare(b, type_, exact):
    if type_.element != "i1":
        return None
    operands = type_.of(b.element(exact))
    x = (conversion if b.chance(0.3) else Builder.make)(b, operands, exact)
    y = constant(b, operands, exact) if b.chance(0.3) else b.make(operands, exact)
    if operands.is_float:
        op = f"cmpf {b.choice(['olt', 'oge', 'ugt', 'ule', 'une', 'oeq'])}"
    else:
        op = f"cmpi {b.choice(['slt', 'sge', 'ugt', 'ule', 'ne', 'eq'])}"
    return b.emit(type_, f"arith.{op}, {x}, {y} : {operands}", exact=x.exact and y.exact)


@register(PRODUCERS, 1.5)
def select(b, type_, exact):
    condition = b.make(Type(type_.shape if b.chance(0.8) else (), "i1"), exact)
    operands = [condition, b.make(type_, exact), b.make(type_, exact)]
    types = join([condition.type, type_] if condition.type.shape else [type_])
    text = f"arith.select {join(operands)} : {types}"
    return b.emit(type_, text, exact=all(x.exact for x in operands))


def convert(b, x, type_):
    source = x.type
    if source == type_:
        return x
    sign = b.choice("ssu")
    if source.is_float and not type_.is_float:
        low, high = b.constant(source, 0 if sign == "u" else -7), b.constant(source, 7)
        x = b.emit(source, f"math.clampf {x} to [{low}, {high}] : {source}")
        return convert(b, b.emit(type_.of("i8"), cast(f"fpto{sign}i", x, "i8")), type_)
    if source.is_float and source.bits == type_.bits:
        return convert(b, convert(b, x, type_.of("f32")), type_)
    if source.is_float:
        op = "extf" if source.bits < type_.bits else "truncf"
    elif type_.is_float:
        op = f"{sign}itofp"
    else:
        op = f"ext{sign}i" if source.bits < type_.bits else "trunci"
    return b.emit(type_, cast(op, x, type_.element), exact=x.exact and not type_.is_float)


def cast(op, x, element):
    return f"arith.{op} {x} : {x.type} to {x.type.of(element)}"


@register(PRODUCERS, 4)
def conversion(b, type_, exact):
    source = type_.of("i1" if b.chance(0.05) else b.element(exact))
    return convert(b, b.make(source, exact), type_)


@register(LEAVES, 1.5)
@register(PRODUCERS, 1.5)
def converted_reuse(b, type_, exact):
    """Gives a value several users, which may want different distributions."""
    known = [x for x in b.visible(exact) if x.type.shape == type_.shape]
    known = [x for x in known if x.type.element != "index"]
    return convert(b, b.choice(known), type_) if known else None


@register(PRODUCERS, 1)
def saturate(b, type_, exact):
    if type_.bits == 1:
        return None
    x = b.make(type_.of(b.element(exact)), exact)
    sign = "unsigned " if not type_.is_float and b.chance(0.3) else ""
    text = f"tile.saturate {mark(b, x)} : {x.type} -> {sign}{type_}"
    return b.emit(type_, text, exact=x.exact and not type_.is_float)


@register(PRODUCERS, 0.5)
def through_index(b, type_, exact):
    """Every value on the way fits 32 bits."""
    narrow = [element for element in ("i8", "i16", "i32") if element not in b.skipped]
    if type_.element not in narrow:
        return None
    x = b.make(type_.of(b.choice(narrow)), exact)
    for element in ("index", b.choice(narrow), "index", type_.element):
        op = "index_cast" if "i32" in (element, x.type.element) or b.chance(0.5) else "index_castui"
        x = b.emit(type_.of(element), cast(op, x, element), exact=x.exact)
    return x


@register(PRODUCERS, 0.6)
def through_storage(b, type_, exact):
    """From the codes of a float that is only stored, or rounded to one and back."""
    stored = type_.of(b.choice(["f4E2M1FN", "f8E8M0FNU"]))
    if type_.element not in ("f16", "bf16", "f32") or {stored.element, "i4"} & b.skipped:
        return None
    if stored.bits == 4 and b.chance(0.5):
        text = cast("bitcast", b.make(type_.of("i4"), True), stored.element)
    else:
        # Quarters include ties, and no rounding error decides them.
        whole = b.apply("arith.ori", b.apply("arith.andi", b.make(type_.of("i32"), True), 31), 1)
        x = b.emit(type_.of("f32"), cast("sitofp", whole, "f32"))
        x = b.apply("arith.mulf", x, b.choice([0.25, 0.5, -0.25 if stored.bits == 4 else 2]))
        text = cast("truncf", x, stored.element)
    # No later op may reuse it.
    codes = Value(b.emit_memref(text), stored)
    return b.emit(type_, cast("extf", codes, type_.element))


@register(PRODUCERS, 0.6)
def lookup(b, type_, exact):
    if type_.bits not in (8, 16, 32) or "i4" in b.skipped:
        return None
    codes = b.make(type_.of("i4"), True)
    table = f"dense<{[draw_number(b, type_) for _ in range(16)]}> : {type_.shaped([16])}"
    text = f"tile.lookup {codes} {{table = {table}}} : {codes.type} -> {type_}"
    return b.emit(type_, text, exact=not type_.is_float)


@register(PRODUCERS, 0.3)
def bitcast(b, type_, exact):
    if not type_.is_float or f"i{type_.bits}" in b.skipped:
        return None
    return b.emit(type_, cast("bitcast", b.make(type_.of(f"i{type_.bits}"), True), type_.element))


@register(PRODUCERS, 2)
def fma(b, type_, exact):
    if type_.bits == 1:
        return None
    elements = INTEGERS | FLOATS if type_.is_float else INTEGERS
    types = [
        Type(b.broadcastable(type_.shape), b.choice([type_.element, b.pick(elements)]))
        for _ in "abc"
    ]
    if b.chance(0.4):
        types[2] = type_
    operands = [b.make(operand, exact) for operand in types]
    result = "" if types[2] == type_ else f" -> {type_}"
    text = f"tile.fma {join(mark(b, x) for x in operands)} : {join(types)}{result}"
    return b.emit(type_, text, exact=all(x.exact for x in operands) and not type_.is_float)
