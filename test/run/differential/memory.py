"""Arguments in many layouts, and the ops that read and write them."""

import math
from dataclasses import dataclass

from .builder import LEAVES, PRODUCERS, SINKS, register
from .ir import INDEX, Type, Value, join, spell
from .pointwise import convert, draw_number

# Vulkan devices bind only so many.
MAX_INPUTS = 10
INTEGER_ATOMICS = ["addi", "addi", "mins", "minu", "maxs", "maxu", "andi", "ori", "xori"]
FLOAT_ATOMICS = ["addf", "addf", "minimumf", "maximumf", "minnumf", "maxnumf"]
TILE = Value("%tile", INDEX, exact=True)


@dataclass
class Memory:
    """An argument or a view. The shape of a view is only about right."""

    name: str
    type: str
    shape: tuple

    def __str__(self):
        return self.name


def draw_strides(b, shape, is_written):
    """Strides that don't overlap, but for an input's broadcast dimensions."""
    order = list(reversed(range(len(shape))))
    if b.chance(0.35):
        b.shuffle(order)
    strides, step = [0] * len(shape), b.choice([1] * 6 + [2, 3])
    for dim in order:
        if not is_written and b.chance(0.08):
            continue
        strides[dim] = -step if b.chance(0.05) else step
        step = step * max(shape[dim], 1) + b.choice([0, 0, 0, 1, 8, 16])
    return strides


def draw_interleave(b, element):
    rows, columns = b.choice([(64, 4), (16, 2), (8, 1), (2, 4), (3, 8), (32, 8)])
    text = f"rows_per_tile = {rows}, columns = {columns}"
    if rows % 8 == 0 and b.chance(0.4):
        text += f", order = ((2,4,{rows // 8}),{columns}):((4,1,8),{rows})"
    if element in ("i4", "i8") and b.chance(0.4):
        text += f", bias = {8 if element == 'i4' else 128}"
    return f"#tile.interleave<{text}>"


def add_array(b, shape, element, is_written):
    """A new argument with at least these extents."""
    extents = [b.choice(["?", "?", n]) for n in shape]
    word, layout, kind = f"random:{spell(shape)}", "", b.random()
    packs = len(shape) in (2, 3) and Type((), element).bits in (4, 8, 16) and not is_written
    if kind < 0.15 and packs and "interleave" not in b.skipped:
        layout = ", " + draw_interleave(b, element)
    elif 0.15 < kind < 0.22 and len(shape) <= 4 and "nested" not in b.skipped:
        # Each dimension is two modes, and the array has an axis for each.
        parts = [b.choice([2, 4, 8]) for _ in shape]
        axes = [x for n, part in zip(shape, parts, strict=True) for x in (-(-n // part), part)]
        modes = ",".join(f"({part},?)" for part in parts)
        layout = f", #tile.layout<({modes}):({','.join(['(?,?)'] * len(shape))})>"
        extents = ["?"] * len(shape)
        word = f"random:{spell(axes)}:{','.join(map(str, draw_strides(b, axes, is_written)))}"
    elif kind > 0.55 and "strided" not in b.skipped:
        strides = draw_strides(b, shape, is_written)
        known = [stride if stride > 0 and b.chance(0.3) else "?" for stride in strides]
        layout = f", strided<[{join(known)}], offset: ?>"
        word += f":{','.join(map(str, strides))}+{b.choice([0, 0, 0, 1 + (element == 'i4'), 4])}"
    return b.argument(f"memref<{spell(extents, element)}{layout}>", word, element, shape)


def draw_extent(b, tile_extent, tiles):
    whole = tile_extent * tiles
    return max(
        b.choice([whole, whole, whole - 1, whole + 3, b.randint(0, whole)]), int(b.chance(0.9))
    )


def take_view(b, array, element, rank):
    """A view of at least `rank` dimensions, or the array itself."""
    if b.chance(0.75) or "view" in b.skipped:
        return Memory(array.name, array.type, array.shape)
    dropped = b.randrange(len(array.shape)) if len(array.shape) > max(rank, 1) else None
    declared = array.type.removeprefix("memref<").split("x")
    subscripts, kept = [], []
    for dim, extent in enumerate(array.shape):
        if dim == dropped:
            subscripts.append(b.index())
        elif b.chance(0.5):
            subscripts.append(":")
            kept.append((extent, declared[dim]))
        else:
            subscripts.append(f"{b.index(4)} for {b.constant(INDEX, b.randint(0, extent + 2))}")
            kept.append((extent, "?"))
    order = b.sample(range(len(kept)), len(kept))
    shape, extents = zip(*(kept[dim] for dim in order), strict=True)
    type_ = f"memref<{spell(extents, element)}, #tile.window<{len(kept)}>>"
    text = f"tile.view {array}[{join(subscripts)}] order {order} : {array.type} -> {type_}"
    return Memory(b.emit_memref(text), type_, shape)


def find_input(b, type_, tiles):
    """Memory to read a tile from, or None if there may be no more."""
    rank = len(type_.shape)
    known = [x for x in b.inputs if x.element == type_.element and len(x.shape) >= rank]
    if len(b.inputs) < MAX_INPUTS and not (known and b.chance(0.25)):
        extents = (1,) * (not rank or b.chance(0.2)) + type_.shape
        shape = [draw_extent(b, n, b.choice([1, tiles, tiles])) for n in extents]
        known = [add_array(b, shape, type_.element, is_written=False)]
        b.inputs += known
    return take_view(b, b.choice(known), type_.element, rank) if known else None


def draw_padding(b, type_):
    if b.chance(0.7):
        return ""
    return f" padding {b.constant(type_.shaped(()), draw_number(b, type_))}"


def draw_start(b, step, extent):
    """A tile that misses its array shows little, so most don't."""
    if b.chance(0.05) or extent > 2 * step:
        return b.index(step)
    return b.index() if extent > 8 else b.constant(INDEX, 0)


@register(LEAVES, 10)
def load(b, type_, exact, along=None):
    """`along` is a dimension, and the counter that steps through it."""
    if type_.bits == 1:
        byte = load(b, type_.of("i8"), exact)
        return byte and convert(b, byte, type_)
    memory = find_input(b, type_, 4)
    return memory and load_from(b, memory, type_, along)


def load_from(b, memory, type_, along=None):
    steps = (1,) * (len(memory.shape) - len(type_.shape)) + type_.shape
    start = [draw_start(b, step, n) for step, n in zip(steps, memory.shape, strict=True)]
    if along:
        dim, counter = along
        start[dim] = b.apply("arith.muli", counter, steps[dim])
    options = ""
    if type_.shape and b.chance(0.08):
        options += f" dilation {[b.randint(1, 3) for _ in type_.shape]}"
    if b.chance(0.08):
        options += " clamped"
    text = f"{memory}[{join(start)}]{options}{draw_padding(b, type_)}"
    return b.emit(type_, f"tile.load {text} : {memory.type} -> {type_}", exact=not type_.is_float)


def draw_subscript(b, shape, extent, dim):
    """Mostly within `extent`. Some count along `dim` of the tile, so that accesses are wide."""
    if dim >= 0 and b.chance(0.5):
        type_ = Type((shape[dim],) + (1,) * (len(shape) - 1 - dim), b.choice(["i32", "index"]))
        places = b.emit(type_, f"tile.iota along 0 : {type_}", exact=True)
        return b.apply("arith.addi", places, b.choice([0, 0, 8, 1, -1]))
    type_ = Type(b.broadcastable(shape), b.choice(["i16", "i32", "i32", "i64"]))
    return b.apply("arith.subi", b.apply("arith.remui", b.make(type_, True), extent + 2), 1)


def draw_subscripts(b, shape, extents):
    first = len(shape) - len(extents)
    return [draw_subscript(b, shape, extent, first + dim) for dim, extent in enumerate(extents)]


def spell_subscripts(memory, subscripts):
    return f"{memory}[{join(subscripts)}]", f"{memory.type}[{join(x.type for x in subscripts)}]"


@register(PRODUCERS, 2)
def gather(b, type_, exact):
    memory = find_input(b, type_, 2) if type_.shape and type_.bits > 1 else None
    if not memory:
        return None
    place, types = spell_subscripts(memory, draw_subscripts(b, type_.shape, memory.shape))
    text = f"tile.gather {place}{draw_padding(b, type_)} : {types} -> {type_}"
    return b.emit(type_, text, exact=not type_.is_float)


def add_own_part(b, shape, element):
    """An output with a part for each tile, and the subscript that selects this one's."""
    return add_array(b, [b.tiles, *(draw_extent(b, n, 1) for n in shape)], element, True), TILE


def draw_output(b):
    shape = b.shape() if b.chance(0.93) else ()
    return Type(shape, b.element())


def store_value(b, x):
    """Stores `x` where no other tile does."""
    shape, element = x.type.shape, x.type.element
    if shape and b.chance(0.6):
        dim = b.randrange(len(shape))
        extents = [draw_extent(b, n, b.tiles if d == dim else 1) for d, n in enumerate(shape)]
        array = add_array(b, extents, element, is_written=True)
        start = [b.constant(INDEX, b.choice([0] * 6 + [1, -1])) for _ in shape]
        start[dim] = b.apply("arith.muli", TILE, shape[dim])
    else:
        array, own = add_own_part(b, shape, element)
        start = [own, *(draw_start(b, n, n) for n in shape)]
    b.statement(f"tile.store {x}, {array}[{join(start)}] : {x.type}, {array.type}")


@register(SINKS, 10)
def store(b):
    store_value(b, b.make(draw_output(b)))


@register(SINKS, 1)
def store_and_reload(b):
    """Reads back part of what other threads have just written."""
    type_ = Type(b.shape(), b.element())
    array, own = add_own_part(b, type_.shape, type_.element)
    x = b.make(type_)
    start = join([own, *(b.constant(INDEX, 0) for _ in type_.shape)])
    b.statement(f"tile.store {x}, {array}[{start}] : {type_}, {array.type}")
    moved = join([own, *(b.index() for _ in type_.shape)])
    y = b.emit(type_, f"tile.load {array}[{moved}] : {array.type} -> {type_}")
    b.statement(f"tile.store {y}, {array}[{start}] : {type_}, {array.type}")


@register(SINKS, 1.5)
def scatter(b):
    x = b.make(Type(b.shape(), b.element()))
    array, own = add_own_part(b, x.type.shape, x.type.element)
    subscripts = [own, *draw_subscripts(b, x.type.shape, array.shape[1:])]
    place, types = spell_subscripts(array, subscripts)
    b.statement(f"tile.scatter {x}, {place} : {x.type}, {types}")


@register(SINKS, 2)
def atomic(b):
    type_ = draw_output(b)
    x = b.make(type_)
    if type_.bits < 8:
        x = convert(b, x, type_.of("i32"))
    extents = [draw_extent(b, n, 2) for n in type_.shape or (2,)]
    array = add_array(b, extents, x.type.element, is_written=True)
    if type_.shape and b.chance(0.5):
        subscripts = draw_subscripts(b, type_.shape, extents)
    else:
        subscripts = [b.index(n // 2) for n in extents]
    place, types = spell_subscripts(array, subscripts)
    kind = b.choice(FLOAT_ATOMICS if type_.is_float else INTEGER_ATOMICS)
    text = f"tile.atomic {kind} {x}, {place} : {x.type}, {types}"
    if b.chance(0.7):
        b.statement(text)
    else:
        store_value(b, b.emit(x.type, f"{text} -> {x.type}"))


@register(PRODUCERS, 0.5)
def shared_buffer(b, type_, exact):
    if not type_.shape or type_.bits < 8 or math.prod(type_.shape) * type_.bits > 16384:
        return None
    x = b.make(type_, exact)
    memory = f"memref<{spell(type_.shape, type_.element)}, #tile.shared>"
    buffer = b.emit_memref(f"tile.alloc : {memory}")
    origin = join(b.constant(INDEX, 0) for _ in type_.shape)
    b.statement(f"tile.store {x}, {buffer}[{origin}] : {type_}, {memory}")
    start = join(b.index() for _ in type_.shape)
    return b.emit(type_, f"tile.load {buffer}[{start}] : {memory} -> {type_}", exact=x.exact)
