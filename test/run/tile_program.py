"""Writes a kernel op by op, and works out each result with NumPy alongside."""

import itertools
import re
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from harness import DTYPES, TARGETS, Out, assert_equal, poisoned, run


def vulkan_subgroup_size():
    """Mali's, if there is no device to ask."""
    command = ["weft-profile", "--device", "vulkan"]
    text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"\+subgroup_size=(\d+)", text)
    return int(found[1]) if found else 16


# Shuffles as NVIDIA has them, on a device that is always there.
SHUFFLING = pytest.param(
    f"mali-g610+cheap_shuffles=1+subgroup_size={vulkan_subgroup_size()}",
    marks=pytest.mark.vulkan,
    id="shuffling",
)
every_target = pytest.mark.parametrize("target", [*TARGETS, SHUFFLING])


@dataclass
class Tile:
    """A tile, or a scalar if `array` has no dimensions."""

    name: str
    element: str
    array: np.ndarray

    @property
    def type(self):
        return type_of(self.array.shape, self.element)


@dataclass
class Combiner:
    """`body` makes %r0, %r1... of %a0... and %b0...; `function` does so for tuples of arrays."""

    body: str
    function: object


def type_of(shape, element, kind="tensor"):
    extents = "".join(f"{extent}x" for extent in shape)
    return f"{kind}<{extents}{element}>" if shape or kind != "tensor" else element


def by_op(op, function):
    return Combiner(f"%r0 = arith.{op} %a0, %b0 : T0", lambda a, b: (function(a[0], b[0]),))


# Of equal values, the one with the lower index.
ARGMAX = Combiner(
    """%above = arith.cmpf ogt, %a0, %b0 : T0
    %tied = arith.cmpf oeq, %a0, %b0 : T0
    %before = arith.cmpi slt, %a1, %b1 : T1
    %wins = arith.select %tied, %before, %above : i1
    %r0 = arith.select %wins, %a0, %b0 : T0
    %r1 = arith.select %wins, %a1, %b1 : T1""",
    lambda a, b: tuple(
        np.where(np.where(a[0] == b[0], a[1] < b[1], a[0] > b[0]), *pair)
        for pair in zip(a, b, strict=True)
    ),
)
# Composes the maps x -> a0 x + a1, which don't commute.
AFFINE = Combiner(
    """%r0 = arith.muli %a0, %b0 : T0
    %scaled = arith.muli %a1, %b0 : T0
    %r1 = arith.addi %scaled, %b1 : T0""",
    lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]),
)


def overlap(whole, part, at):
    """Subscripts of the elements that a part placed `at` shares with a whole, in each."""
    low = [min(max(start, 0), extent) for start, extent in zip(at, whole, strict=True)]
    high = [
        max(min(start + size, extent), first)
        for start, size, extent, first in zip(at, part, whole, low, strict=True)
    ]
    return tuple(
        tuple(slice(a - shift, b - shift) for a, b, shift in zip(low, high, shifts, strict=True))
        for shifts in ([0] * len(at), at)
    )


def with_rank(shape, rank):
    return (1,) * (rank - len(shape)) + tuple(shape)


class Program:
    def __init__(self, threads=None):
        self.attributes = f"attributes {{tile.threads = {threads}}}" if threads else ""
        self.parameters, self.arguments, self.lines, self.expected = [], [], [], []
        self.names = (f"%v{number}" for number in itertools.count())

    def emit(self, text, element, array):
        """Adds `text`, in which RESULT stands for the result's type."""
        tile = Tile(next(self.names), element, np.asarray(array))
        self.lines.append(f"{tile.name} = {text.replace('RESULT', tile.type)}")
        return tile

    def parameter(self, type_, argument):
        name = next(self.names)
        self.parameters.append(f"{name}: {type_}")
        self.arguments.append(argument)
        return name

    def indices(self, at, dynamic=False):
        return ", ".join(
            self.parameter("index", index)
            if dynamic
            else self.emit(f"arith.constant {index} : index", "index", index).name
            for index in at
        )

    def load(self, array, element):
        array = np.ascontiguousarray(array).astype(DTYPES[element])
        memory = type_of(array.shape, element, "memref")
        place = f"{self.parameter(memory, array)}[{self.indices([0] * array.ndim)}]"
        return self.emit(f"tile.load {place} : {memory} -> RESULT", element, array)

    def expect(self, *tiles):
        """Stores each tile in an array with a margin, which must stay as it was."""
        for tile in tiles:
            shape = with_rank(tile.array.shape, 1)
            expected = poisoned((shape[0] + 1, *shape[1:]), tile.element)
            memory = type_of(expected.shape, tile.element, "memref")
            name = self.parameter(memory, Out(expected.copy()))
            place = f"{name}[{self.indices([0] * len(shape))}]"
            self.lines.append(f"tile.store {tile.name}, {place} : {tile.type}, {memory}")
            expected[:-1] = tile.array
            self.expected.append((tile.name, expected))

    @property
    def text(self):
        head = f"tile.kernel @test({', '.join(self.parameters)}) {self.attributes} {{"
        return "\n".join([head, *self.lines, "}"])

    def check(self, target):
        outputs = run(self.text, target, *self.arguments).outputs
        for actual, (name, expected) in zip(outputs, self.expected, strict=True):
            try:
                assert_equal(actual, expected)
            except AssertionError as error:
                error.add_note(f"{name} of\n{self.text}")
                raise

    def constant(self, array, element):
        array = np.asarray(array).astype(DTYPES[element])
        listed = array.astype(float if "f" in element else int).tolist()
        return self.emit(f"arith.constant dense<{listed}> : RESULT", element, array)

    def iota(self, shape, dim, element="i32"):
        array = np.indices(shape)[dim].astype(DTYPES.get(element, np.int64))
        return self.emit(f"tile.iota along {dim} : RESULT", element, array)

    def cast(self, op, tile, element):
        array = tile.array.astype(DTYPES.get(element, np.int64))
        return self.emit(f"arith.{op} {tile.name} : {tile.type} to RESULT", element, array)

    def binary(self, op, function, a, b):
        text = f"arith.{op} {a.name}, {b.name} : RESULT"
        return self.emit(text, a.element, function(a.array, b.array))

    def rearrange(self, op, tile, array, details=""):
        text = f"tile.{op} {tile.name}{details} : {tile.type} -> RESULT"
        return self.emit(text, tile.element, array)

    def reshape(self, tile, shape):
        return self.rearrange("reshape", tile, tile.array.reshape(shape))

    def transpose(self, tile, order):
        return self.rearrange("transpose", tile, tile.array.transpose(order), f" order {[*order]}")

    def broadcast(self, tile, shape):
        return self.rearrange("broadcast", tile, np.broadcast_to(tile.array, shape))

    def slice(self, tile, at, shape, dynamic=False):
        part = np.zeros(with_rank(shape, len(at)), tile.array.dtype)
        in_whole, in_part = overlap(tile.array.shape, part.shape, at)
        part[in_part] = tile.array[in_whole]
        return self.rearrange("slice", tile, part.reshape(shape), f"[{self.indices(at, dynamic)}]")

    def insert(self, value, tile, at, dynamic=False):
        whole = tile.array.copy()
        part = value.array.reshape(with_rank(value.array.shape, len(at)))
        in_whole, in_part = overlap(whole.shape, part.shape, at)
        whole[in_whole] = part[in_part]
        place = f"{tile.name}[{self.indices(at, dynamic)}]"
        text = f"tile.insert {value.name}, {place} : {value.type}, RESULT"
        return self.emit(text, tile.element, whole)

    def concat(self, tiles, dim):
        array = np.concatenate([tile.array for tile in tiles], dim)
        text = f"tile.concat {self.along(tiles, dim)} -> RESULT"
        return self.emit(text, tiles[0].element, array)

    def mma(self, a, b, c):
        array = c.array + a.array.astype(c.array.dtype) @ b.array.astype(c.array.dtype)
        text = f"tile.mma {a.name}, {b.name}, {c.name} : {a.type}, {b.type}, RESULT"
        return self.emit(text, c.element, array)

    def reduce(self, tiles, dim, combiner, keep=False):
        last = [
            np.take(array, [-1] if keep else -1, dim) for array in running(tiles, dim, combiner)
        ]
        types = ", ".join(type_of(a.shape, t.element) for a, t in zip(last, tiles, strict=True))
        return self.combine(f"reduce {self.along(tiles, dim)} -> {types}", tiles, combiner, last)

    def scan(self, tiles, dim, combiner, reverse=False):
        head = f"scan {'reverse' if reverse else ''} {self.along(tiles, dim)}"
        return self.combine(head, tiles, combiner, running(tiles, dim, combiner, reverse))

    @staticmethod
    def along(tiles, dim):
        return (
            f"{', '.join(t.name for t in tiles)} along {dim} : {', '.join(t.type for t in tiles)}"
        )

    def combine(self, head, tiles, combiner, arrays):
        numbers = range(len(tiles))
        arguments = ", ".join(f"%{side}{n}: T{n}" for side in "ab" for n in numbers)
        yielded = f"{', '.join(f'%r{n}' for n in numbers)} : {', '.join(f'T{n}' for n in numbers)}"
        region = f"{{\n^bb0({arguments}):\n{combiner.body}\ntile.yield {yielded}\n}}"
        for number, tile in enumerate(tiles):
            region = region.replace(f"T{number}", tile.element)
        name = next(self.names)
        self.lines.append(f"{name}:{len(tiles)} = tile.{head} {region}")
        return [Tile(f"{name}#{n}", tiles[n].element, np.asarray(arrays[n])) for n in numbers]


def running(tiles, dim, combiner, reverse=False):
    """A scan, an element at a time."""
    arrays = [tile.array.copy() for tile in tiles]
    views = [np.moveaxis(array, dim, 0)[:: -1 if reverse else 1] for array in arrays]
    for i in range(1, len(views[0])):
        combined = combiner.function([v[i - 1 : i] for v in views], [v[i : i + 1] for v in views])
        for view, value in zip(views, combined, strict=True):
            view[i : i + 1] = value
    return arrays
