"""Reductions, scans and matrix products."""

from .builder import FLOATS, INTEGERS, PRODUCERS, register
from .ir import Type, join
from .memory import find_input, load_from
from .pointwise import mark
from .shapes import with_extent

INTEGER_COMBINERS = ["addi", "addi", "muli", "maxsi", "minui", "xori", "ori"]
FLOAT_COMBINERS = ["addf", "addf", "maximumf", "minimumf", "maxnumf"]
# For each accumulator, the operands that matrix instructions take.
FAST_OPERANDS = {"f32": ["f16", "bf16", "f16", "bf16", "f8E4M3FN", "f32"], "i32": ["i8"]}


def combiner(b, elements, body):
    """In `body`, $a0 and $b0 are the first source's two elements; $c0 is its result."""
    arguments = join(f"${side}{i}: {e}" for side in "ab" for i, e in enumerate(elements))
    results = join(f"$c{i}" for i in range(len(elements)))
    lines = [*body, f"tile.yield {results} : {join(elements)}"]
    text = "\n".join(["{", f"^bb0({arguments}):", *(f"  {line}" for line in lines), "}"])
    return text.replace("$", b.name("k") + "_")


def simple_combiner(b, type_):
    ops = FLOAT_COMBINERS if type_.is_float else INTEGER_COMBINERS
    op = b.choice(["andi", "ori", "xori"] if type_.bits == 1 else ops)
    return combiner(b, [type_.element], [f"$c0 = arith.{op} $a0, $b0 : {type_.element}"])


def draw_reduced(b, shape):
    """The shape of a source that reduces to `shape`, and the dimension."""
    ones = [dim for dim, extent in enumerate(shape) if extent == 1]
    if ones:
        dim = b.choice(ones)
        return with_extent(shape, dim, b.extent(shape)), dim
    dim = b.randint(0, len(shape))
    return (*shape[:dim], b.extent(shape), *shape[dim:]), dim


@register(PRODUCERS, 3)
def reduce(b, type_, exact):
    if len(type_.shape) > 3:
        return None
    shape, dim = draw_reduced(b, type_.shape)
    x = b.make(type_.shaped(shape), exact)
    text = f"tile.reduce {x} along {dim} : {x.type} -> {type_} {simple_combiner(b, type_)}"
    return b.emit(type_, text, exact=x.exact)


@register(PRODUCERS, 1.5)
def argmax(b, type_, exact):
    if type_.element != "i32" or exact or len(type_.shape) > 3:
        return None
    shape, dim = draw_reduced(b, type_.shape)
    keys = b.make(Type(shape, b.pick(INTEGERS)))
    key = keys.type.element
    places = b.emit(Type(shape, "i32"), f"tile.iota along {dim} : {Type(shape, 'i32')}", exact=True)
    body = [
        f"$above = arith.cmpi sgt, $a0, $b0 : {key}",
        f"$tied = arith.cmpi eq, $a0, $b0 : {key}",
        "$earlier = arith.cmpi slt, $a1, $b1 : i32",
        "$keeps = arith.andi $tied, $earlier : i1",
        "$wins = arith.ori $above, $keeps : i1",
        f"$c0 = arith.select $wins, $a0, $b0 : {key}",
        "$c1 = arith.select $wins, $a1, $b1 : i32",
    ]
    results = [b.value(type_.of(key)), b.value(type_)]
    types = f"{keys.type}, {places.type} -> {join(x.type for x in results)}"
    text = f"tile.reduce {keys}, {places} along {dim} : {types} {combiner(b, [key, 'i32'], body)}"
    b.statement(text, results=results)
    return results[1]


@register(PRODUCERS, 1.5)
def scan(b, type_, exact):
    if not type_.shape:
        return None
    start = "tile.scan reverse" if b.chance(0.3) else "tile.scan"
    dim, x = b.randrange(len(type_.shape)), b.make(type_, exact)
    if type_.bits < 32 or b.chance(0.7):
        text = f"{start} {x} along {dim} : {type_} {simple_combiner(b, type_)}"
        return b.emit(type_, text, exact=x.exact)
    # A linear recurrence, which is not commutative.
    gains, element = b.make(type_, exact), type_.element
    suffix = "f" if type_.is_float else "i"
    body = [
        f"$c0 = arith.mul{suffix} $a0, $b0 : {element}",
        f"$scaled = arith.mul{suffix} $a1, $b0 : {element}",
        f"$c1 = arith.add{suffix} $scaled, $b1 : {element}",
    ]
    results = [b.value(type_, x.exact and gains.exact) for _ in range(2)]
    text = f"{start} {gains}, {x} along {dim} : {type_}, {type_}"
    b.statement(f"{text} {combiner(b, [element] * 2, body)}", results=results)
    return results[1]


def can_accumulate(type_):
    """Batches are unrolled, so a large one takes a driver minutes to compile."""
    rank = len(type_.shape)
    return type_.bits >= 16 and (rank == 2 or (rank == 3 and type_.shape[0] <= 5))


def draw_factors(b, type_):
    *batch, m, n = type_.shape
    k = b.extent([*batch, max(m, n), 2])
    fast = [e for e in FAST_OPERANDS.get(type_.element, []) if e not in b.skipped]
    if fast and b.chance(0.7):
        left = right = b.choice(fast)
    else:
        elements = INTEGERS | FLOATS if type_.is_float else INTEGERS
        narrower = {e: w for e, w in elements.items() if type_.of(e).bits < type_.bits}
        left, right = (b.pick(narrower | {type_.element: 8}) for _ in "ab")
    return Type((*batch, m, k), left), Type((*batch, k, n), right)


def multiply(b, x, y, accumulator):
    type_ = accumulator.type
    tf32 = " {tf32}" if x.type.element == y.type.element == type_.element == "f32" else ""
    operands = f"{mark(b, x)}, {mark(b, y)}, {accumulator}{b.choice([tf32, ''])}"
    exact = x.exact and y.exact and accumulator.exact and not type_.is_float
    return b.emit(type_, f"tile.mma {operands} : {x.type}, {y.type}, {type_}", exact=exact)


@register(PRODUCERS, 3)
def mma(b, type_, exact):
    if not can_accumulate(type_):
        return None
    x, y = (b.make(factor, exact) for factor in draw_factors(b, type_))
    return multiply(b, x, y, b.make(type_, exact) if b.chance(0.5) else b.constant(type_, 0))


@register(PRODUCERS, 1)
def products_of_one_array(b, type_, exact):
    """Their loads are merged if they read the same place."""
    if not can_accumulate(type_) or "mma" in b.skipped:
        return None
    left, right = draw_factors(b, type_)
    memory = find_input(b, left, 4)
    if not memory:
        return None
    sums = b.constant(type_, 0)
    for _ in range(2):
        sums = multiply(b, load_from(b, memory, left), b.make(right, exact), sums)
    return sums
