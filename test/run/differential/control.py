"""Loops, conditions and the tile space."""

from . import wide  # noqa: F401 (it registers producers)
from .builder import PRODUCERS, SINKS, Builder, register
from .combining import can_accumulate, draw_factors, multiply
from .ir import INDEX, Kernel, Type, Value, join
from .memory import TILE, load, store_value

CONDITION = Type((), "i1")
MAX_NESTING = 3
# Past the least `max_loop_trips`, yet three such loops are within what Mesa's CPU driver allows.
MANY_TRIPS = 17_000


def draw_count(b, count):
    """Known at compile time, or only at run time."""
    if b.chance(0.3):
        return b.constant(INDEX, count)
    return Value(b.argument("index", str(count)).name, INDEX, exact=True)


def draw_trips(b):
    if b.counters and b.chance(0.2):
        return b.choice(b.counters)
    return draw_count(b, b.choice([0, 1, 2, 3, 4, 4, 5]))


def advance(b, carried, exact):
    """The next value of a loop's tile, which depends on the last."""
    b.offer(carried, carried)
    ops = ["addf", "subf", "maximumf"] if carried.type.is_float else ["addi", "xori", "maxsi"]
    return b.apply(f"arith.{b.choice(ops)}", carried, b.make(carried.type, exact))


def emit_loop(b, initial, exact, step, trips=draw_trips):
    """`step` gives the next value from the carried one and the counter."""
    type_ = initial.type
    bounds = f"{b.constant(INDEX, 0)} to {trips(b)} step {b.constant(INDEX, 1)}"
    counter, carried = b.value(INDEX, True), b.value(type_, exact)
    with b.region(counter) as body:
        result = step(carried, counter)
    head = f"scf.for {counter} = {bounds} iter_args({carried} = {initial}) -> ({type_}) {{"
    return b.emit(type_, head, tuple(body), f"  scf.yield {result} : {type_}\n}}", exact=exact)


def can_nest(b):
    return len(b.scopes) <= MAX_NESTING


@register(PRODUCERS, 1.5)
def for_loop(b, type_, exact):
    if not can_nest(b):
        return None
    return emit_loop(b, b.make(type_, exact), exact, lambda x, _: advance(b, x, exact))


@register(PRODUCERS, 0.5)
def narrow_loop(b, type_, exact):
    """Its counter would wrap on the step that passes the end."""
    counted = Type((), b.choice(["i8", "i16", "i32"]))
    if not can_nest(b) or counted.element in b.skipped:
        return None
    sign, initial = b.choice(["", "unsigned "]), b.make(type_, exact)
    end = (-1 if sign else 2 ** (counted.bits - 1) - 1) - b.randint(0, 2)
    first, step = end - b.randint(0, 9), b.randint(2, 5)
    first, end, step = (
        b.constant(counted, n) if b.chance(0.5) else b.argument(counted.element, str(n)).name
        for n in (first, end, step)
    )
    counter, carried = b.value(counted, True), b.value(type_, exact)
    with b.region() as body:
        b.offer(counter)
        result = advance(b, carried, exact)
    head = (
        f"scf.for {sign}{counter} = {first} to {end} step {step} "
        f"iter_args({carried} = {initial}) -> ({type_}) : {counted} {{"
    )
    return b.emit(type_, head, tuple(body), f"  scf.yield {result} : {type_}\n}}", exact=exact)


@register(PRODUCERS, 0.7)
def stepping_loop(b, type_, exact):
    """One carried value grows by the same in each trip, so it follows from the counter."""
    if not can_nest(b) or type_.is_float or type_.bits == 1:
        return None
    initial, start, growth = (b.make(type_, exact) for _ in range(3))
    first, step = b.randint(-3, 5), b.randint(1, 3)
    bounds = f"{draw_count(b, first)} to {draw_count(b, first + b.randint(0, 9))}"
    head = f"scf.for {b.name()} = {bounds} step {b.constant(INDEX, step)}"
    carried, place = b.value(type_, exact), b.value(type_, exact)
    with b.region() as body:
        following = b.apply("arith.xori", carried, place), b.apply("arith.addi", place, growth)
    types, results = join([type_] * 2), [b.value(type_, exact) for _ in range(2)]
    head += f" iter_args({carried} = {initial}, {place} = {start}) -> ({types}) {{"
    b.statement(head, tuple(body), f"  scf.yield {join(following)} : {types}\n}}", results=results)
    return results[0]


@register(SINKS, 0.3)
def long_loop(b):
    """A shader must suspend it, and keep what the rest of the kernel still needs."""
    type_ = Type((b.choice([3, 8]),), "i32")
    x = b.make(type_, True)
    if len(b.scopes) == 1:
        term, factor = b.make(type_, True), b.constant(type_, 3)
        x = emit_loop(
            b,
            x,
            True,
            lambda y, _: b.apply("arith.xori", b.apply("arith.muli", y, factor), term),
            lambda b: draw_count(b, MANY_TRIPS),
        )
    store_value(b, x)


@register(PRODUCERS, 4)
def product_loop(b, type_, exact):
    """What pipelining and TMA look for, with variations."""
    if not can_nest(b) or not can_accumulate(type_) or "mma" in b.skipped:
        return None
    left, right = draw_factors(b, type_)

    def step(accumulator, counter):
        x, y = (
            (b.chance(0.8) and load(b, factor, exact, (dim, counter))) or b.make(factor, exact)
            for factor, dim in [(left, -1), (right, -2)]
        )
        result = multiply(b, x, y, accumulator)
        return advance(b, result, exact) if b.chance(0.15) else result

    return emit_loop(b, b.constant(type_, 0), exact, step)


@register(PRODUCERS, 0.7)
def while_loop(b, type_, exact):
    if not can_nest(b):
        return None
    initial, zero, trips = b.make(type_, exact), b.constant(INDEX, 0), draw_trips(b)
    count, tile, more = b.name(), b.name(), b.name()
    counter, carried = b.value(INDEX, True), b.value(type_, exact)
    with b.region(counter) as body:
        result, following = advance(b, carried, exact), b.apply("arith.addi", counter, 1)
    types = f"index, {type_}"
    head = [
        f"scf.while ({count} = {zero}, {tile} = {initial}) : ({types}) -> ({types}) {{",
        f"  {more} = arith.cmpi slt, {count}, {trips} : index",
        f"  scf.condition({more}) {count}, {tile} : {types}",
        "} do {",
        f"^bb0({counter}: index, {carried}: {type_}):",
    ]
    tail = f"  scf.yield {following}, {result} : {types}\n}}"
    results = [b.value(INDEX, True), b.value(type_, exact)]
    b.statement("\n".join(head), tuple(body), tail, results=results)
    return results[1]


@register(PRODUCERS, 1.2)
def branch(b, type_, exact):
    if not can_nest(b):
        return None
    parts = [f"scf.if {b.make(CONDITION, True)} -> {type_} {{"]
    for ending in ["} else {", "}"]:
        with b.region() as body:
            result = b.make(type_, exact)
        parts += [tuple(body), f"  scf.yield {result} : {type_}\n{ending}"]
    return b.emit(type_, *parts, exact=exact)


@register(SINKS, 1.5)
def guarded_sink(b):
    condition = b.make(CONDITION, True)
    with b.region() as body:
        b.pick(SINKS)(b)
    b.statement(f"scf.if {condition} {{", tuple(body), "}")


@register(SINKS, 1)
def repeated_sink(b):
    bounds = f"{b.constant(INDEX, 0)} to {draw_trips(b)} step {b.constant(INDEX, 1)}"
    counter = b.value(INDEX, True)
    with b.region(counter) as body:
        b.pick(SINKS)(b)
    b.statement(f"scf.for {counter} = {bounds} {{", tuple(body), "}")


@register(SINKS, 0.5)
def debugging(b):
    """Neither may disturb the rest."""
    x = b.make(Type((), "i32"), True)
    if b.chance(0.5):
        b.statement(f'tile.print "x", {x} : i32')
    else:
        odd, zero = b.apply("arith.ori", x, 1), b.constant(x.type, 0)
        holds = b.emit(CONDITION, f"arith.cmpi ne, {odd}, {zero} : i32", exact=True)
        b.statement(f'cf.assert {holds}, "an odd number is not zero"')
    b.pick(SINKS)(b)


def open_tile_space(b):
    """The text before and after the body. It defines `%tile`."""
    if b.chance(0.15):
        return (f"{TILE} = arith.constant 0 : index",), ()
    counts = [b.randint(1, 4), *[b.randint(1, 2)] * b.chance(0.3)]
    b.tiles = counts[0] * (counts[1] if len(counts) > 1 else 1)
    b.counters = [TILE]
    rows = b.argument("index", str(counts[0]))
    if len(counts) == 1:
        return (f"scf.forall ({TILE}) in ({rows}) {{",), ("}",)
    opening = [
        f"scf.forall (%row, %column) in ({rows}, {counts[1]}) {{",
        f"  %first = arith.muli %column, {rows} : index",
        f"  {TILE} = arith.addi %first, %row : index",
    ]
    return tuple(opening), ("}",)


def generate(seed, skipped=frozenset(), max_elements=512):
    """The same kernel for the same arguments, on any machine."""
    b = Builder(seed, skipped, max_elements)
    opening, closing = open_tile_space(b)
    for _ in range(b.choice([1, 1, 2, 2, 3])):
        b.fuel = b.choice([4, 8, 16])
        b.pick(SINKS)(b)
    return Kernel(tuple(b.arguments), tuple(b.scopes[0][0]), b.tiles, opening, closing)
