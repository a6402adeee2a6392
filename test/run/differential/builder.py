"""Builds a kernel backwards: each value is made on demand, so that none is dead."""

import math
import random
from contextlib import contextmanager

from .ir import INDEX, Argument, Statement, Type, Value

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 32, 33, 48, 64, 64, 96, 128]
# Each with its weight.
INTEGERS = {"i4": 1, "i8": 2, "i16": 1, "i32": 4, "i64": 1}
FLOATS = {"f8E4M3FN": 0.6, "f8E5M2": 0.6, "f16": 3, "bf16": 2, "f32": 6, "f64": 1}
MAX_DEPTH = 6

# A producer takes the builder, a type and whether the value must be exact. It gives the value, or
# None, having emitted nothing. A sink takes the builder and emits something with an effect.
PRODUCERS, LEAVES, SINKS = {}, {}, {}


def register(table, weight):
    def add(function):
        table[function] = weight
        return function

    return add


class Builder(random.Random):
    def __init__(self, seed, skipped, max_elements):
        """`skipped` has names of element types, producers and sinks."""
        super().__init__(seed)
        self.skipped = skipped
        self.max_elements = max_elements
        self.fuel = self.depth = self.count = 0
        self.tiles = 1
        self.arguments = []
        self.inputs = []
        # For each open region, its statements and its values.
        self.scopes = [([], [])]
        # Small indices that vary, and are not negative.
        self.counters = []

    def chance(self, probability):
        return self.random() < probability

    def pick(self, weights):
        allowed = [key for key in weights if getattr(key, "__name__", key) not in self.skipped]
        return self.choices(allowed, [weights[key] for key in allowed])[0]

    def element(self, exact=False):
        return self.pick(INTEGERS if exact else INTEGERS | FLOATS)

    def extent(self, rest=()):
        """One that a tile with the extents `rest` has room for."""
        room = max(self.max_elements // math.prod(rest), 1)
        return self.choice([extent for extent in EXTENTS if extent <= room])

    def shape(self, rank=None):
        shape = []
        for _ in range(rank or self.choice([1, 2, 2, 2, 2, 3])):
            shape.append(self.extent(shape))
        return tuple(self.sample(shape, len(shape)))

    def broadcastable(self, shape):
        """A shape whose extents divide the last of `shape`."""
        kept = shape[self.choice([0, 0, self.randint(0, len(shape))]) :]
        return tuple(self.choice([n, n, 1, self.divisor(n)]) for n in kept)

    def divisor(self, number):
        return self.choice([n for n in range(1, number + 1) if number % n == 0])

    def name(self, prefix="v"):
        self.count += 1
        return f"%{prefix}{self.count}"

    def value(self, type_, exact=False):
        return Value(self.name(), type_, exact)

    def statement(self, *parts, results=()):
        self.scopes[-1][0].append(Statement(tuple(results), parts))
        self.offer(*results)

    def emit(self, type_, *parts, exact=False):
        result = self.value(type_, exact)
        self.statement(*parts, results=[result])
        return result

    def emit_memref(self, text):
        """Gives the name of a result that no later op reuses."""
        name = self.name("m")
        self.scopes[-1][0].append(Statement((Value(name, None),), (text,)))
        return name

    def offer(self, *values):
        """Lets later ops reuse them."""
        self.scopes[-1][1].extend(values)

    @contextmanager
    def region(self, *counters):
        statements = []
        self.scopes.append((statements, []))
        outer, self.counters = self.counters, [*self.counters, *counters]
        yield statements
        self.counters = outer
        self.scopes.pop()

    def argument(self, type_, word, element="", shape=()):
        self.arguments.append(Argument(self.name("a"), type_, word, element, tuple(shape)))
        return self.arguments[-1]

    def constant(self, type_, number):
        if type_.element == "i1":
            text = "true" if number % 2 else "false"
        else:
            text = repr(float(number)) if type_.is_float else str(number)
        if type_.shape:
            text = f"dense<{text}>"
        suffix = "" if str(type_) == "i1" else f" : {type_}"
        return self.emit(type_, f"arith.constant {text}{suffix}", exact=not type_.is_float)

    def apply(self, op, first, *rest, flags=""):
        """An op whose operands and result have one type. A number becomes a constant."""
        operands = [first]
        operands += [x if isinstance(x, Value) else self.constant(first.type, x) for x in rest]
        text = f"{op} {', '.join(map(str, operands))}{flags} : {first.type}"
        return self.emit(first.type, text, exact=all(x.exact for x in operands))

    def index(self, step=1):
        """A place to start a tile: usually aligned and inside, but not always."""
        kind = self.random()
        if kind < 0.4:
            return self.constant(INDEX, 0)
        if kind < 0.55 or not self.counters:
            return self.constant(INDEX, self.randint(-3, 5))
        if kind < 0.62:
            word = self.make(Type((), "i32"), exact=True)
            text = f"arith.index_cast {self.apply('arith.andi', word, 3)} : i32 to index"
            place = self.emit(INDEX, text, exact=True)
            # In 32 bits, this would wrap to the array's start.
            return self.apply("arith.muli", place, 2**32 + 1) if self.chance(0.3) else place
        start = self.apply("arith.muli", self.choice(self.counters), step)
        return self.apply("arith.addi", start, self.randint(-2, 2)) if kind > 0.9 else start

    def visible(self, exact):
        return [value for _, values in self.scopes for value in values if value.exact or not exact]

    def make(self, type_, exact=False):
        known = [value for value in self.visible(exact) if value.type == type_]
        if known and self.chance(0.3):
            return self.choice(known)
        self.depth += 1
        self.fuel -= 1
        goes_on = self.fuel > 0 and self.chance(1 - (self.depth / (MAX_DEPTH + 1)) ** 2)
        result = None
        while result is None:
            result = self.pick(PRODUCERS if goes_on else LEAVES)(self, type_, exact)
        self.depth -= 1
        return result
