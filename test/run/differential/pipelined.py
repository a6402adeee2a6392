"""Kernels with large tiles and aligned arrays, whose loops get NVIDIA's pipelined schedules."""

from .builder import register
from .ir import Type
from .operands import (
    computed,
    dequantized,
    draw_operand,
    gathered,
    loaded,
    paged,
    repeated,
    widened,
)
from .tiling import Axis, TiledBuilder, count_read_bytes, has_copied_read
from .walks import by_elements, by_trips, draw_condition, walk_along

KERNELS = {}
HALVES = ["f16", "bf16"]
# Leaves room for other buffers on sm_80.
STAGES_BYTES = 112 * 1024
PORTABLE_PINS = {"splits", "stream_k"}
PINS = {
    "sm_80": {*PORTABLE_PINS, "stages", "resident_blocks"},
    "sm_90a": {*PORTABLE_PINS, "stages", "multicast", "tiles_in_flight", "resident_blocks"},
}


def apply_epilogue_load(b, x, m, n):
    kind, element = b.random(), b.choice([*HALVES, "f32"])
    if kind < 0.4:
        y = b.choice([loaded, loaded, loaded, gathered])(b, m, n, element, b.chance(0.1))
    elif kind < 0.7:
        y = b.spread(b.load([n], element), x.type.shape)
    elif kind < 0.9:
        y = b.spread(b.as_column(b.load([m], element)), x.type.shape)
    else:
        y = b.spread(b.load_scalar([m, n], element), x.type.shape)
    return b.apply(b.choice(["arith.addf", "arith.mulf"]), x, b.convert(y, "f32"))


def write_results(b, results, m, n):
    """Stores them apart, or their sum."""
    results = [b.convert(x, "f32") for x in results]
    while len(results) > 1 and b.chance(0.7):
        results.append(b.add(results.pop(), results.pop()))
    for x in results:
        for _ in range(b.choice([0, 0, 1, 1, 2])):
            x = apply_epilogue_load(b, x, m, n)
        b.store(b.convert(x, b.choice([*HALVES, "f32"])), (m, n), b.chance(0.1))


def accumulate(b, shape, element, count, right_way=None, sums="f32"):
    """A loop with `count` accumulators. Its products may share operands, and accumulators."""
    rows, columns, depth = shape
    targets = [*range(count), *[b.randrange(count)] * b.chance(0.25)]
    m, n = b.open_space(rows, columns, rows * columns * depth * len(targets))
    is_plain = b.chance(0.3)
    sums_rows = element in HALVES and not is_plain and b.chance(0.15)
    initial = [b.constant(Type((rows, columns), sums), 0) for _ in range(count)]
    if sums == "f32" and b.chance(0.1):
        initial[0] = b.load((m, n), sums)

    def step(k, carried):
        carried, lefts = list(carried), []
        way = loaded if is_plain else None

        def add_product(x, sums):
            if rows == columns and len(targets) > 1 and b.chance(0.3):
                return b.multiply(x, b.transpose(x), sums)
            return b.multiply(x, draw_operand(b, k, n, element, "right", right_way or way), sums)

        for target in targets:
            if not lefts or b.chance(0.3):
                lefts.append(draw_operand(b, m, k, element, "left", way))
            x, before = b.choice(lefts), carried[target]
            if not is_plain and b.chance(0.1):
                condition = draw_condition(b, k)
                after = b.emit_if(condition, before, lambda x=x, y=before: add_product(x, y))
            else:
                after = add_product(x, before)
            carried[target] = after
        if sums_rows:
            row_sums = b.reduce_rows(b.convert(lefts[0], "f32"), "arith.addf")
            carried[-1] = b.add(carried[-1], row_sums)
        return carried

    if sums_rows:
        initial.append(b.constant(Type((rows,), "f32"), 0))
    results = walk_along(b, depth, initial, step)
    if sums_rows:
        results[-1] = b.spread(b.as_column(results[-1]), (rows, columns))
    write_results(b, results, m, n)


@register(KERNELS, 6)
def wide_products(b):
    count = b.choice([1, 1, 1, 2, 2, 3])
    shapes = [(128, 128), (128, 128), (128, 96), (192, 96), (128, 192), (128, 256), (256, 128)]
    rows, columns = b.choice([(m, n) for m, n in shapes if m * n * count <= 128 * 288])
    element = b.choice([*HALVES * 4, "f8E4M3FN", "i8"])
    depth = b.choice([32, 32, 64]) * (1 if element in HALVES else 2)
    accumulate(b, (rows, columns, depth), element, count, sums="i32" if element == "i8" else "f32")


@register(KERNELS, 2)
def plain_product(b):
    """Its trips are short, so that many tiles have enough of them to defer their results."""
    rows, columns, depth = b.choice([(128, 128, 32), (128, 128, 16), (128, 192, 16), (128, 96, 32)])
    m, n = b.open_space(rows, columns, rows * columns * depth, is_large=b.chance(0.7))
    element, zero = b.choice(HALVES), b.constant(Type((rows, columns), "f32"), 0)

    def step(k, carried):
        x = draw_operand(b, m, k, element, "left", loaded)
        return [b.multiply(x, draw_operand(b, k, n, element, "right", loaded), *carried)]

    write_results(b, by_elements(b, depth, b.ragged(depth, b.trips), [zero], step), m, n)
    if b.chance(0.3):
        name = b.choice(["splits", "multicast", "resident_blocks"])
        # Two blocks have no registers for more sums.
        b.pins[name] = 1 if name == "resident_blocks" and columns > 128 else 2


@register(KERNELS, 1.5)
def product_from_registers(b):
    """Its left operand is made in parts, while the last trip's product still runs."""
    rows, columns = b.choice([(128, 128), (128, 192), (128, 192), (64, 128)])
    element, sums = b.choice([("f16", "f32"), ("bf16", "f32"), ("i8", "i32")])
    depth, way = (128, widened) if element == "i8" else (64, b.choice([repeated, widened]))
    m, n = b.open_space(rows, columns, rows * columns * depth, counts=[])
    b.trips = max(b.trips, 9)

    def step(k, carried):
        x = draw_operand(b, m, k, element, "left", way)
        return [b.multiply(x, draw_operand(b, k, n, element, "right", loaded), *carried)]

    zero = b.constant(Type((rows, columns), sums), 0)
    write_results(b, walk_along(b, depth, [zero], step), m, n)


@register(KERNELS, 3)
def shared_products(b):
    """Blocks share a tile's loop, in equal parts or by stream-K."""
    rows, columns = b.choice([(128, 128), (128, 96), (64, 64), (48, 128), (16, 64), (16, 32)])
    element = b.choice([*HALVES * 3, "i8"])
    depth, sums = (64, "i32") if element == "i8" else (b.choice([16, 32]), "f32")
    count = b.choice([1, 1, 2])
    m, n = b.open_space(rows, columns, rows * columns * depth * count, is_large=b.chance(0.4))
    initial = [b.constant(Type((rows, columns), sums), b.choice([0, 0, 1])) for _ in range(count)]
    if sums == "f32" and b.chance(0.2):
        initial[0] = b.load((m, n), sums)
    way = b.choice([loaded, loaded, None])

    def step(k, carried):
        x = draw_operand(b, m, k, element, "left", way)
        return [b.multiply(x, draw_operand(b, k, n, element, "right", way), y) for y in carried]

    walk = b.choice([by_elements, by_elements, by_trips])
    write_results(b, walk(b, depth, b.ragged(depth, b.trips), initial, step), m, n)
    b.pins |= b.choice([{"stream_k": 2}] * 3 + [{"splits": 3}, {"splits": 5}])


@register(KERNELS, 0.7)
def helped_products(b):
    """The tiles fill over half of a wave, so stream-K's other blocks each help with several."""
    rows, columns, depth = b.choice([(16, 32, 32), (16, 64, 16), (32, 32, 16)])
    m, n = b.open_space(rows, columns, rows * columns * depth, is_large=True, counts=[70, 140, 160])
    element, zero = b.choice(HALVES), b.constant(Type((rows, columns), "f32"), 0)

    def step(k, carried):
        x = draw_operand(b, m, k, element, "left", loaded)
        return [b.multiply(x, draw_operand(b, k, n, element, "right", loaded), *carried)]

    extent = b.ragged(depth, b.randint(100, 160))
    write_results(b, by_elements(b, depth, extent, [zero], step), m, n)
    b.pins["stream_k"] = 2


@register(KERNELS, 4)
def narrow_products(b):
    """They split K across warps and blocks."""
    rows, columns = b.choice([(16, 64), (16, 128), (8, 32), (32, 64), (64, 64), (16, 32), (16, 16)])
    way = b.choice([None, loaded, dequantized, dequantized, computed])
    shape = (rows, columns, b.choice([64, 128, 256, 256] if rows * columns <= 1024 else [64, 128]))
    accumulate(b, shape, b.choice(HALVES), b.choice([1, 1, 2]), way)


@register(KERNELS, 2.5)
def unusual_products(b):
    """Shapes and types that wgmma doesn't take."""
    element, sums = b.choice([("f32", "f32"), ("f16", "f16"), ("bf16", "f32"), ("f16", "f32")])
    shapes = [(48, 80), (96, 96), (80, 112), (112, 48), (40, 72)]
    shapes += [(128, 128), (64, 64), (128, 64)] * (element == sums)
    shape = (*b.choice(shapes), b.choice([16, 32] if element == sums else [32, 48, 64]))
    accumulate(b, shape, element, b.choice([1, 1, 2]), sums=sums)


@register(KERNELS, 3)
def scaled_products(b):
    """Each step's sums are scaled before they are added."""
    rows, columns = b.choice([(128, 128), (128, 128), (128, 64), (192, 64), (192, 96), (64, 128)])
    element = b.choice([*HALVES, "f8E4M3FN", "f8E4M3FN"])
    depth = b.choice([32, 64]) * (1 if element in HALVES else 2)
    m, n = b.open_space(rows, columns, rows * columns * (depth + 48))
    type_, way = Type((rows, columns), "f32"), b.choice([loaded, loaded, loaded, None])
    scales = [
        lambda k: b.load((m, b.per_tile(k)), "f32", by_columns=b.chance(0.5)),
        lambda k: b.load((b.per_tile(k), n), "f32"),
        lambda k: b.load_scalar((k, n), "f32"),
    ]

    def step(k, carried):
        x = draw_operand(b, m, k, element, "left", way)
        part = b.multiply(x, draw_operand(b, k, n, element, "right", way), b.constant(type_, 0))
        for scale in b.sample(scales, b.randint(1, 2)):
            part = b.apply("arith.mulf", part, b.spread(scale(k), type_.shape))
        return [b.add(carried[0], part)]

    write_results(b, walk_along(b, depth, [b.constant(type_, 0)], step), m, n)


def mask_band(b, scores, limit):
    """Each row sees one more column than the row above, as in causal attention."""
    words = scores.type.of("i32")
    rows, columns = (b.emit(words, f"tile.iota along {dim} : {words}") for dim in (0, 1))
    first = b.emit(words.shaped(()), f"arith.index_cast {limit} : index to i32")
    predicate = b.choice(["slt", "sle", "sge"])
    is_seen = b.compare(predicate, columns, b.add(rows, b.spread(first, words.shape)))
    hidden = b.constant(scores.type, -8)
    text = f"arith.select {is_seen}, {scores}, {hidden} : {is_seen.type}, {scores.type}"
    return b.emit(scores.type, text)


@register(KERNELS, 4)
def attention(b):
    """One product feeds another, in one loop or in two alike."""
    rows, keys = b.choice(
        [(128, 64), (128, 32), (128, 128), (128, 32), (192, 64), (64, 64), (16, 64)]
    )
    width, element = b.choice([32, 64, 64, 128]), b.choice(HALVES)
    work = rows * keys * (2 * width + 64)
    m, n = b.open_space(rows, width, work, is_flat=b.chance(0.5), is_large=b.chance(0.3))
    head = b.whole(width)
    queries = b.choice([loaded, loaded, loaded, computed])(b, m, head, element, False)
    ways = [b.choice([loaded] * 7 + [paged, gathered, computed]) for _ in "kv"]
    # Each step then computes the same left operand.
    doubles = b.chance(0.2)
    reach = b.parameter(b.randint(-keys, 2 * keys)) if b.chance(0.4) else None
    is_softmax = b.chance(0.7)
    # Only a block that has its SM alone delays a product.
    if b.chance(0.5):
        b.pins["resident_blocks"] = 1

    def exp2(x):
        return b.emit(x.type, f"math.exp2 {x} : {x.type}")

    def by_rows(op, x, y):
        return b.apply(op, x, b.spread(b.as_column(y), x.type.shape))

    def step(k, carried, is_edge=False):
        zero = b.constant(Type((rows, keys), "f32"), 0)
        left = b.add(queries, queries) if doubles else queries
        scores = b.multiply(left, ways[0](b, head, k, element, True), zero)
        scores = b.apply("arith.mulf", scores, 0.25)
        if is_edge:
            scores = b.apply("arith.minimumf", scores, 0.5)
        if reach:
            scores = mask_band(b, scores, b.apply("arith.subi", b.add(m.start, reach), k.start))
        sums, *rest = carried
        if is_softmax:
            peak = b.apply("arith.maximumf", rest[0], b.reduce_rows(scores, "arith.maximumf"))
            decay = exp2(b.apply("arith.subf", rest[0], peak))
            weights = exp2(by_rows("arith.subf", scores, peak))
            total = b.apply("arith.mulf", rest[1], decay)
            rest = [peak, b.add(total, b.reduce_rows(weights, "arith.addf"))]
            sums = by_rows("arith.mulf", sums, decay)
        else:
            weights = b.apply("arith.maximumf", scores, 0)
        values = ways[1](b, k, n, element, False)
        return [b.multiply(b.convert(weights, element), values, sums), *rest]

    state = [b.constant(Type((rows, width), "f32"), 0)]
    if is_softmax:
        state += [b.constant(Type((rows,), "f32"), start) for start in (-4, 1)]
    if b.chance(0.4):
        trips = b.randint(0, b.trips)
        state = by_elements(b, keys, keys * trips, state, step)
        first, extent = keys * trips, b.ragged(keys, b.trips)
        state = b.emit_for(
            lambda _: (b.number(first), b.parameter(extent), b.number(keys)),
            state,
            lambda k, carried: step(Axis(k, keys, extent), carried, is_edge=True),
        )
    else:
        state = walk_along(b, keys, state, step)
    write_results(b, [by_rows("arith.divf", state[0], state[2]) if is_softmax else state[0]], m, n)


@register(KERNELS, 2.5)
def streaming(b):
    """A loop with no product, as in a matrix's product with a vector."""
    rows, depth = b.choice([(4, 256), (8, 128), (16, 64), (1, 1024), (32, 32), (2, 512)])
    m, _ = b.open_space(rows, depth, 100 * rows * depth, is_flat=True)
    element, reduces = b.choice([*HALVES, "f32"]), b.chance(0.3)

    def step(k, carried):
        x = b.convert(draw_operand(b, m, k, element, "left", None if rows > 4 else loaded), "f32")

        def scale():
            factors = b.convert(b.load([k], element), "f32")
            return b.apply("arith.mulf", x, b.spread(factors, x.type.shape))

        y = b.emit_if(draw_condition(b, k), x, scale) if b.chance(0.25) else scale()
        return [b.add(carried[0], b.reduce_rows(y, "arith.addf") if reduces else y)]

    zero = b.constant(Type((rows,) if reduces else (rows, depth), "f32"), 0)
    (sums,) = walk_along(b, depth, [zero], step)
    b.store(sums if reduces else b.reduce_rows(sums, "arith.addf"), [m])


def draw_pins(b):
    """Only those that the kernel can follow."""
    if b.chance(0.12):
        loops = [s for s in b.scopes[0][0] if s.parts[0].startswith("scf.for")]
        room = STAGES_BYTES // b.pins.get("resident_blocks", 1)
        most = max(room // count_read_bytes(loops), 1)
        stages = min(b.choice([1, 2, 2, 3, 5]), most)
        b.pins["stages"] = stages if has_copied_read(loops) else 1
    for name in ["splits", "stream_k", "multicast", "tiles_in_flight"]:
        if b.chance(0.05) and not (name in PORTABLE_PINS and PORTABLE_PINS & b.pins.keys()):
            b.pins[name] = 1


def generate(seed, target, skipped=frozenset()):
    """A seed gives the same kernel on every target, but for the pins that one lacks."""
    b = TiledBuilder(seed, skipped)
    b.pick(KERNELS)(b)
    draw_pins(b)
    return b.finish(PINS.get(target, PORTABLE_PINS))
