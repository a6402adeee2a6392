"""Builds a kernel forwards, as a user writes one: a tile space, aligned arrays and loops."""

import math
from dataclasses import dataclass, replace

from .builder import Builder
from .ir import INDEX, Kernel, Type, Value, join, spell, walk

# More tiles than Hopper has SMs, and than it has room for at two blocks to an SM.
MANY_TILES = [136, 144, 150, 272]
# The multiply-adds that the CPU reference does in under a second. Many tiles get twice as many.
MAX_WORK = 200_000_000


@dataclass(frozen=True)
class Axis:
    """A tile's place along one dimension of an array."""

    start: Value
    size: int
    extent: int


def round_up(number, multiple):
    return -(-number // multiple) * multiple


def count_read_bytes(body):
    reads = [s for s in walk(body) if s.parts[0].startswith(("tile.load", "tile.gather"))]
    return sum(math.prod(s.results[0].type.shape) * s.results[0].type.bits // 8 for s in reads)


def has_copied_read(body):
    """Whether some tile is read under no condition, in runs that are long enough to be copied."""
    for statement in body:
        if statement.parts[0].startswith("scf.for"):
            if any(has_copied_read(part) for part in statement.parts if not isinstance(part, str)):
                return True
        elif statement.parts[0].startswith(("tile.load", "tile.gather")):
            tile = statement.results[0].type
            if len(tile.shape) > 1 and min(tile.shape) * tile.bits >= 128:
                return True
    return False


class TiledBuilder(Builder):
    def __init__(self, seed, skipped):
        super().__init__(seed, skipped, 0)
        self.pins = {}
        self.opening = ()
        self.trips = 0
        self.row_axis = None
        # For the start of an axis, an array and its dimension along that axis.
        self.spans = {}

    def number(self, number):
        return self.constant(INDEX, number)

    def parameter(self, number):
        return Value(self.argument("index", str(number)).name, INDEX, exact=True)

    def ragged(self, size, count):
        """An extent that `count` tiles cover."""
        return size * count - self.choice([0, self.randrange(size)]) if count else 0

    def whole(self, size):
        return Axis(self.number(0), size, size)

    def open_space(self, rows, columns, work, is_flat=False, is_large=False, counts=MANY_TILES):
        """Gives the axes of the tile space, and sets `trips`. A trip takes `work` multiply-adds."""
        self.trips = self.choice([0, 1, 2, 3, 4, 5, 7, 9, 10, 13, 19, 37])
        down, across = self.randint(1, 4), self.randint(1, 4)
        many = [count for count in counts if count * work <= MAX_WORK]
        budget = MAX_WORK
        if many and (is_large or self.chance(0.25)):
            budget *= 2
            count = self.choice(many)
            across = self.choice([1, 2, 3, 4, 8])
            down = -(-count // across)
        if is_flat:
            down, across = down * across, 1
        self.tiles = down * across
        self.trips = min(self.trips, max(budget // (work * self.tiles), 1))
        m = Axis(Value("%m", INDEX), rows, self.ragged(rows, down))
        n = Axis(Value("%n", INDEX), columns, self.ragged(columns, across))
        self.row_axis, height = m, self.parameter(m.extent)
        if is_flat:
            head = f"scf.forall (%m) = (0) to ({height}) step ({rows}) {{"
            n = replace(n, start=self.number(0))
        else:
            ends = f"({height}, {self.parameter(n.extent)})"
            head = f"scf.forall (%m, %n) = (0, 0) to {ends} step ({rows}, {columns}) {{"
        self.opening = (head,)
        # Only shrinking uses the tile's number.
        row, column = self.per_tile(m).start, self.per_tile(n).start
        first = self.apply("arith.muli", column, down)
        self.statement(f"arith.addi {first}, {row} : index", results=[Value("%tile", INDEX)])
        return m, n

    def finish(self, allowed_pins):
        pins = tuple(pin for pin in self.pins.items() if pin[0] in allowed_pins)
        body = tuple(self.scopes[0][0])
        return Kernel(tuple(self.arguments), body, self.tiles, self.opening, ("}",), pins)

    def array(self, extents, element, by_columns=False):
        """Its rows or columns are multiples of 16 bytes, which the fastest variant asks for."""
        shape, strides = [max(extent, 1) for extent in extents], ["?"] * len(extents)
        dim = 0 if by_columns else -1
        shape[dim] = round_up(shape[dim], 128 // Type((), element).bits)
        strides[dim] = 1
        layout = f"strided<[{join(strides)}], offset: ?>"
        type_ = f"memref<{spell('?' * len(shape), element)}, {layout}>"
        word = f"random:{spell(shape)}" + (f":1,{shape[0]}" if by_columns else "")
        return self.argument(type_, word, element, shape)

    def read(self, array, starts, shape):
        type_ = Type(tuple(shape), array.element)
        return self.emit(type_, f"tile.load {array}[{join(starts)}] : {array.type} -> {type_}")

    def load(self, axes, element, by_columns=False):
        """A tile of a new array."""
        array = self.array([axis.extent for axis in axes], element, by_columns)
        for dim, axis in enumerate(axes):
            if axis.extent and array.shape[dim] <= round_up(axis.extent, axis.size):
                self.spans.setdefault(axis.start, (array, dim))
        return self.read(array, [axis.start for axis in axes], [axis.size for axis in axes])

    def per_tile(self, axis):
        """The axis of an array with one element for each tile along `axis`."""
        start = self.apply("arith.divui", axis.start, axis.size)
        return Axis(start, 1, math.ceil(axis.extent / axis.size))

    def load_scalar(self, axes, element):
        axes = [self.per_tile(axis) for axis in axes]
        array = self.array([axis.extent for axis in axes], element)
        return self.read(array, [axis.start for axis in axes], ())

    def store(self, tile, axes, by_columns=False):
        array = self.array([axis.extent for axis in axes], tile.type.element, by_columns)
        place = f"{array}[{join(axis.start for axis in axes)}]"
        self.statement(f"tile.store {tile}, {place} : {tile.type}, {array.type}")

    def unary(self, op, x, type_):
        return self.emit(type_, f"{op} {x} : {x.type} -> {type_}")

    def transpose(self, x):
        type_ = x.type.shaped(x.type.shape[::-1])
        return self.emit(type_, f"tile.transpose {x} order [1, 0] : {x.type} -> {type_}")

    def spread(self, x, shape):
        return self.unary("tile.broadcast", x, x.type.shaped(shape))

    def as_column(self, x):
        return self.unary("tile.reshape", x, x.type.shaped((*x.type.shape, 1)))

    def convert(self, x, element):
        source, type_ = x.type, x.type.of(element)
        if source == type_:
            return x
        if element == "index":
            op = "index_cast"
        elif not source.is_float:
            op = "sitofp" if type_.is_float else "extsi"
        elif source.bits == type_.bits:
            return self.convert(self.convert(x, "f32"), element)
        else:
            op = "extf" if source.bits < type_.bits else "truncf"
        return self.emit(type_, f"arith.{op} {x} : {source} to {type_}")

    def compare(self, predicate, x, y):
        return self.emit(x.type.of("i1"), f"arith.cmpi {predicate}, {x}, {y} : {x.type}")

    def add(self, x, y):
        return self.apply("arith.addf" if x.type.is_float else "arith.addi", x, y)

    def multiply(self, x, y, sums):
        flags = " {tf32}" if x.type.element == "f32" else ""
        types = join([x.type, y.type, sums.type])
        return self.emit(sums.type, f"tile.mma {x}, {y}, {sums}{flags} : {types}")

    def reduce_rows(self, x, op):
        type_, element, name = x.type.shaped(x.type.shape[:1]), x.type.element, self.name("k")
        lines = [
            f"tile.reduce {x} along 1 : {x.type} -> {type_} {{",
            f"^bb0({name}_a: {element}, {name}_b: {element}):",
            f"  {name}_c = {op} {name}_a, {name}_b : {element}",
            f"  tile.yield {name}_c : {element}",
            "}",
        ]
        return self.emit(type_, "\n".join(lines))

    def emit_for(self, bounds, initial, step):
        """`step` gives the next values from the counter and the carried ones.

        `bounds` gives the first, the end and the stride, once the body is there.
        """
        counter, carried = self.value(INDEX), [self.value(x.type) for x in initial]
        with self.region() as body:
            following = step(counter, carried)
        first, end, stride = bounds(counter)
        types = join(x.type for x in initial)
        pairs = join(f"{x} = {y}" for x, y in zip(carried, initial, strict=True))
        head = f"scf.for {counter} = {first} to {end} step {stride} iter_args({pairs})"
        tail = f"  scf.yield {join(following)} : {types}\n}}"
        results = [self.value(x.type) for x in initial]
        self.statement(f"{head} -> ({types}) {{", tuple(body), tail, results=results)
        return results

    def emit_if(self, condition, otherwise, make):
        with self.region() as body:
            result = make()
        head, type_ = f"scf.if {condition} -> {result.type} {{", result.type
        tail = [f"  scf.yield {result} : {type_}", "} else {", f"  scf.yield {otherwise} : {type_}"]
        return self.emit(type_, head, tuple(body), "\n".join([*tail, "}"]))
