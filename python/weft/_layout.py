"""The layout algebra. Each operation is spelled in `weft-layout`'s notation and evaluated there."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from . import _native

IntTree: TypeAlias = "int | tuple[IntTree, ...]"
Coordinate: TypeAlias = "int | slice | tuple[Coordinate, ...] | None"
Tiler: TypeAlias = "Layout | int | Sequence[Tiler] | None"
Color = Literal["offset", "bank", "thread"]

_MAX_DEPTH = 32


class Swizzle(NamedTuple):
    """XORs the `bits` bits of an offset from bit `base + shift` into those from bit `base`."""

    bits: int
    base: int
    shift: int


def _spell(value: object, brackets: str = "()", depth: int = 0) -> str:
    if isinstance(value, Layout):
        return str(value)
    if value is None or (isinstance(value, slice) and value == slice(None)):
        return "_"
    if isinstance(value, tuple | list):
        if depth == _MAX_DEPTH:
            raise ValueError(f"tuples nest more than {_MAX_DEPTH} deep")
        modes = ",".join(_spell(mode, brackets, depth + 1) for mode in value)
        return brackets[0] + modes + brackets[1]
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected an integer, a tuple or a layout, found {value!r}")
    return str(operator.index(value))


def _evaluate(expression: str) -> _native.Layout:
    try:
        return _native.evaluate_layout(expression)
    except ValueError as error:
        # The caller never saw the expression that the column counts in.
        raise ValueError(re.sub(r"^column \d+: | at column \d+", "", str(error))) from None


def _column_major(shape: IntTree, sizes: list[int]) -> IntTree:
    if isinstance(shape, tuple | list):
        return tuple(_column_major(mode, sizes) for mode in shape)
    stride = math.prod(sizes)
    sizes.append(operator.index(shape))
    return stride


class Layout:
    """A function from an index or a coordinate to an offset, perhaps under a swizzle.

    `Layout((4, 8), (8, 1))` and `Layout("(4,8):(8,1)")` are the same; text may be any expression of
    `weft-layout`'s. Without strides a shape is dense, its first mode fastest. An operation whose
    answer no layout represents raises `ValueError`.
    """

    def __init__(self, shape: "IntTree | str", stride: "IntTree | None" = None) -> None:
        if isinstance(shape, str):
            if stride is not None:
                raise TypeError("a layout that is given as text has its strides there")
            self._value = _native.evaluate_layout(shape)
            return
        extents = _spell(shape)
        strides = _spell(_column_major(shape, []) if stride is None else stride)
        self._value = _evaluate(f"{extents}:{strides}")

    @staticmethod
    def _call(function: str, *arguments: object) -> "Layout":
        result = Layout.__new__(Layout)
        result._value = _evaluate(f"{function}({','.join(map(str, arguments))})")
        return result

    @property
    def shape(self) -> IntTree:
        shape: IntTree = self._value.shape()
        return shape

    @property
    def stride(self) -> IntTree:
        stride: IntTree = self._value.stride()
        return stride

    @property
    def swizzle(self) -> Swizzle | None:
        swizzle = Swizzle(*self._value.swizzle())
        return swizzle if swizzle.bits else None

    @property
    def origin(self) -> int:
        """What a slice adds to every offset, before the swizzle."""
        return self._value.origin()

    @property
    def size(self) -> int:
        return self._value.size()

    @property
    def cosize(self) -> int:
        """The largest offset less the smallest, plus one."""
        return self._value.cosize()

    @property
    def modes(self) -> tuple["Layout", ...]:
        """The top-level modes, without the swizzle and origin."""
        shape, stride = self.shape, self.stride
        if isinstance(shape, tuple) and isinstance(stride, tuple):
            return tuple(map(Layout, shape, stride))
        return (Layout(shape, stride),)

    def __call__(self, *coordinate: IntTree) -> int:
        """The offset of an index, or of a coordinate for each mode."""
        point = self[coordinate[0] if len(coordinate) == 1 else coordinate]
        if point.size != 1:
            raise ValueError(f"the coordinate {coordinate} leaves a mode open; slice with []")
        return point._value.offset(0)

    def __getitem__(self, coordinate: Coordinate) -> "Layout":
        """A slice, as in `layout[2, :]`. Inside a nested coordinate, None stands for `:`."""
        return self._call("slice", self, _spell(coordinate))

    def __iter__(self) -> Iterator[int]:
        """The offset of each index."""
        return map(self._value.offset, range(self.size))

    def coalesce(self) -> "Layout":
        """The same function with the fewest modes."""
        return self._call("coalesce", self)

    def composition(self, tiler: Tiler) -> "Layout":
        """`self(tiler(i))`. A sequence has a tiler for each mode, and None leaves its mode."""
        return self._call("composition", self, _spell(tiler, "[]"))

    def swizzled(self, bits: int, base: int, shift: int) -> "Layout":
        """The composition of a swizzle with this layout."""
        return self._call("composition", f"swizzle{_spell((bits, base, shift))}", self)

    def complement(self, bound: int = 1) -> "Layout":
        """Where disjoint copies of this layout start, until they span `bound` offsets."""
        return self._call("complement", self, _spell(bound))

    def logical_divide(self, tiler: Tiler) -> "Layout":
        """`(within a tile, which tile)`, or such a pair for each mode."""
        return self._call("logical_divide", self, _spell(tiler, "[]"))

    def zipped_divide(self, tiler: Tiler) -> "Layout":
        """`((tileM, tileN), (restM, restN))`."""
        return self._call("zipped_divide", self, _spell(tiler, "[]"))

    def tiled_divide(self, tiler: Tiler) -> "Layout":
        """`((tileM, tileN), restM, restN)`."""
        return self._call("tiled_divide", self, _spell(tiler, "[]"))

    def logical_product(self, tiler: Tiler) -> "Layout":
        """`(within this block, which copy)`, with copies placed as `tiler` says."""
        return self._call("logical_product", self, _spell(tiler, "[]"))

    def blocked_product(self, tiler: "Layout") -> "Layout":
        """Repeats this block so that each copy stays together."""
        return self._call("blocked_product", self, _spell(tiler))

    def raked_product(self, tiler: "Layout") -> "Layout":
        """Repeats this block so that the copies interleave."""
        return self._call("raked_product", self, _spell(tiler))

    def right_inverse(self) -> "Layout":
        """`self(result(i)) == i`."""
        return self._call("right_inverse", self)

    def left_inverse(self) -> "Layout":
        """`result(self(i)) == i`."""
        return self._call("left_inverse", self)

    def _draw(self, as_svg: bool, color: Color, bits: int, tile: tuple[int, int] | None) -> str:
        if color not in ("offset", "bank", "thread"):
            raise ValueError(f"argument 'color' is {color!r}; expected offset, bank or thread")
        return self._value.draw(as_svg, color if tile is None else "thread", bits, tile)

    def table(
        self,
        color: Color = "offset",
        *,
        element_bits: int = 32,
        tile: tuple[int, int] | None = None,
    ) -> str:
        """A table for a terminal, with the options of `svg`."""
        return self._draw(False, color, element_bits, tile)

    def svg(
        self,
        color: Color = "offset",
        *,
        element_bits: int = 32,
        tile: tuple[int, int] | None = None,
    ) -> str:
        """A picture, which Jupyter shows. Banks depend on `element_bits`.

        With `tile=(rows, columns)` it draws which thread and value hold each element of that tile.
        """
        return _Svg(self._draw(True, color, element_bits, tile))

    def _repr_svg_(self) -> str | None:
        try:
            return self._draw(True, "offset", 32, None)
        except ValueError:
            # It is too large to draw, so Jupyter shows its text.
            return None

    def __str__(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return f"Layout({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        """Compares spelling: `4:1` and `(2,2):(1,2)` differ."""
        return str(self) == str(other) if isinstance(other, Layout) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[type["Layout"], tuple[str]]:
        return Layout, (str(self),)


class _Svg(str):
    def _repr_svg_(self) -> str:
        return str(self)
