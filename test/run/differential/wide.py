"""Indices and i64s that pass 32 bits, beside others that the compiler can show to fit."""

from .builder import PRODUCERS, SINKS, register
from .ir import Type, Value
from .memory import store_value
from .pointwise import cast, convert

# Three levels of sums and small products of these don't overflow.
NUMBERS = [0, 5, -3, 2**31 - 9, 2**31, -(2**31) + 4, 2**32 - 2, 2**32 + 1, -(2**35), 2**40 + 7]
OPS = ["addi", "addi", "subi", "subi", "xori", "minsi", "maxsi", "minui", "maxui"]


def draw_scalar(b, type_):
    number = b.choice(NUMBERS)
    if b.chance(0.3):
        return b.constant(type_, number)
    x = Value(b.argument(type_.element, str(number)).name, type_.shaped(()), exact=True)
    return b.emit(type_, f"tile.broadcast {x} : {x.type} -> {type_}", exact=True)


def draw_small(b, type_):
    if b.chance(0.4):
        text = f"tile.iota along {b.randrange(len(type_.shape))} : {type_}"
        return b.emit(type_, text, exact=True)
    x = b.make(type_.of(b.pick({"i8": 1, "i16": 1, "i32": 2})), True)
    ops = ["index_cast", "index_castui"] if type_.element == "index" else ["extsi", "extui"]
    return b.emit(type_, cast(b.choice(ops), x, type_.element), exact=True)


def draw_wide(b, type_, depth):
    if depth == 0:
        return b.choice([draw_scalar, draw_small])(b, type_)
    kind = b.random()
    if kind < 0.3:
        return b.apply(f"arith.{b.choice(OPS[:4])}", draw_scalar(b, type_), draw_small(b, type_))
    x = draw_wide(b, type_, depth - 1)
    if kind < 0.4:
        return b.apply("arith.muli", x, b.choice([3, -5, 64]))
    if kind < 0.5:
        return b.apply("arith.shrsi", x, b.choice([1, 31, 32, 33]))
    if kind < 0.6:
        return b.apply(f"arith.{b.choice(['divsi', 'remsi', 'remui'])}", x, b.choice([7, 2**33]))
    return b.apply(f"arith.{b.choice(OPS)}", x, draw_wide(b, type_, depth - 1))


@register(PRODUCERS, 1)
def wide_arithmetic(b, type_, exact):
    """Gives the low bits, a comparison, or all the bits."""
    if type_.is_float or not type_.shape or "i64" in b.skipped:
        return None
    wide = type_.of(b.choice(["index", "index", "i64"]))
    x = draw_wide(b, wide, b.randint(1, 3))
    if type_.bits == 1 or b.chance(0.3):
        predicate, y = b.choice(["slt", "sge", "ule", "eq"]), draw_wide(b, wide, b.randint(0, 1))
        x = b.emit(type_.of("i1"), f"arith.cmpi {predicate}, {x}, {y} : {wide}", exact=True)
    elif wide.element == "index":
        return b.emit(type_, cast("index_cast", x, type_.element), exact=True)
    return convert(b, x, type_)


@register(SINKS, 1.5)
def store_wide(b):
    """Few other ops would keep the high bits."""
    type_ = Type(b.shape(), b.pick({"i32": 1, "i64": 3}))
    store_value(b, wide_arithmetic(b, type_, True) or b.make(type_))
