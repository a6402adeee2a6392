"""The ways in which a loop fetches a tile. Each takes the builder, two axes and an element type."""

from .builder import register
from .ir import Type

OPERANDS = {}
# A table's entries run from -128 to 127.
TABLE_ROWS = 200
FP4_VALUES = [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)]


def is_16_bit(element):
    return element in ("f16", "bf16")


@register(OPERANDS, 10)
def loaded(b, rows, columns, element, by_columns):
    if by_columns and b.chance(0.5):
        return b.transpose(b.load((columns, rows), element))
    return b.load((rows, columns), element, by_columns)


def draw_subscripts(b, entries):
    """Half outside the array, a few outside at both ends, or all inside."""
    kind = b.random()
    if kind < 0.3:
        return entries
    return (
        b.apply("arith.addi", entries, 100) if kind < 0.7 else b.apply("arith.andi", entries, 127)
    )


def look_up_pages(b, rows):
    """Rows as a paged cache places them. The tile may start inside a page."""
    line, page = Type((rows.size,), "index"), b.choice([4, 16, 16, 24, 256])
    start = b.apply("arith.addi", rows.start, b.choice([0, 0, 5]))
    places = b.add(b.emit(line, f"tile.iota along 0 : {line}"), b.spread(start, line.shape))
    table, words = b.array((rows.extent // page + 1,), "i32"), line.of("i32")
    entries = b.apply("arith.divui", places, page)
    firsts = b.emit(words, f"tile.gather {table}[{entries}] : {table.type}[{line}] -> {words}")
    within = b.apply("arith.remui", places, page)
    return b.add(firsts, b.emit(words, f"arith.index_cast {within} : {line} to {words}"))


@register(OPERANDS, 3)
def gathered(b, rows, columns, element, by_columns):
    if by_columns:
        return b.transpose(gathered(b, columns, rows, element, False))
    listed = b.load([rows], "i32") if b.chance(0.6) else look_up_pages(b, rows)
    picks = b.as_column(draw_subscripts(b, listed))
    line = Type((columns.size,), "i32")
    start = b.emit(line.shaped(()), f"arith.index_cast {columns.start} : index to i32")
    places = b.add(b.emit(line, f"tile.iota along 0 : {line}"), b.spread(start, line.shape))
    array = b.array((TABLE_ROWS, columns.extent), element)
    type_ = Type((rows.size, columns.size), element)
    types = f"{array.type}[{picks.type}, {places.type}] -> {type_}"
    return b.emit(type_, f"tile.gather {array}[{picks}, {places}] : {types}")


@register(OPERANDS, 2)
def paged(b, rows, columns, element, by_columns):
    """A table gives its first row, or its page."""
    if by_columns:
        return b.transpose(paged(b, columns, rows, element, False))
    entry = b.load_scalar([rows], "i32")
    if b.chance(0.5):
        first, extent = b.convert(draw_subscripts(b, entry), "index"), TABLE_ROWS
    else:
        page = b.convert(b.apply("arith.andi", entry, 7), "index")
        first, extent = b.apply("arith.muli", page, rows.size), b.ragged(rows.size, 7)
    array = b.array((extent, columns.extent), element)
    return b.read(array, (first, columns.start), (rows.size, columns.size))


@register(OPERANDS, 1.5)
def computed(b, rows, columns, element, by_columns):
    if not is_16_bit(element):
        return loaded(b, rows, columns, element, by_columns)
    kind = b.random()
    if kind < 0.4:
        stored = b.choice(["f8E4M3FN", "f32"])
        return b.convert(loaded(b, rows, columns, stored, by_columns), element)
    x = loaded(b, rows, columns, element, by_columns)
    if kind < 0.7:
        return b.apply("arith.maximumf", x, -0.25)
    return b.apply("arith.mulf", x, b.spread(b.load([columns], element), x.type.shape))


@register(OPERANDS, 1.5)
def dequantized(b, rows, columns, element, by_columns):
    if not is_16_bit(element):
        return loaded(b, rows, columns, element, by_columns)
    codes = loaded(b, rows, columns, "i8", by_columns)
    if b.chance(0.4):
        codes = b.apply("arith.xori", b.apply("arith.shrsi", codes, 4), codes)
    scales = b.apply("arith.mulf", b.load((b.per_tile(rows), columns), element), 2**-7)
    return b.apply("arith.mulf", b.convert(codes, element), b.spread(scales, codes.type.shape))


@register(OPERANDS, 1)
def widened(b, rows, columns, element, by_columns):
    """From 4-bit integers or floats."""
    if element != "i8" and not is_16_bit(element):
        return loaded(b, rows, columns, element, by_columns)
    codes = loaded(b, rows, columns, "i4", by_columns)
    if element == "i8":
        return b.convert(codes, element)
    type_ = codes.type.of(element)
    table = f"dense<{FP4_VALUES}> : {type_.shaped([16])}"
    return b.emit(type_, f"tile.lookup {codes} {{table = {table}}} : {codes.type} -> {type_}")


@register(OPERANDS, 0.5)
def repeated(b, rows, columns, element, by_columns):
    """All its columns are equal, so the parts of a product share registers."""
    if not is_16_bit(element):
        return loaded(b, rows, columns, element, by_columns)
    x = b.spread(b.load((rows, b.per_tile(columns)), element), (rows.size, columns.size))
    return b.apply("arith.mulf", x, x)


def draw_operand(b, rows, columns, element, side, way=None):
    """K is usually contiguous, and always for the types that wgmma can't transpose."""
    turns = b.chance(0.15 if side == "left" else 0.5) and (is_16_bit(element) or b.chance(0.1))
    return (way or b.pick(OPERANDS))(b, rows, columns, element, (side == "right") != turns)
