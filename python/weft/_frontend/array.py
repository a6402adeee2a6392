"""Arrays as a kernel's author sees them."""

from collections.abc import Sequence
from typing import Any

from .._dtypes import DType, index
from . import arithmetic, value
from .builder import get_builder
from .tile import Tile, TileLike, as_operand, as_permutation
from .value import TileType, Value

Position = TileLike | Sequence[TileLike]


def spell_memref(dtype: DType, rank: int, layout: str) -> str:
    return f"memref<{'?x' * rank}{value.spell_element(dtype)}, {layout}>"


def _subscript(bound: object) -> Value:
    operand = as_operand(bound)
    if isinstance(operand, int) and operand < 0:
        raise IndexError(f"the subscript {operand} doesn't count from the end; add the extent")
    return value.as_index(operand)


class Array:
    """Inside a kernel, an array argument or a view of one.

    Loads outside it give their padding, and stores there are dropped. A subscript for every
    dimension reads or writes one element; any other gives a view, clamped to its parent.
    """

    def __init__(self, label: str, name: str, type: str, dtype: DType, rank: int) -> None:
        self._label = label
        self._name = name
        self._type = type
        self.dtype = dtype
        self.ndim = rank
        self.shape = tuple(map(self._extent, range(rank)))

    def __repr__(self) -> str:
        return f"the array '{self._label}'"

    def _extent(self, dim: int) -> Tile:
        number = value.constant(dim, TileType(index))
        operation = f"memref.dim {self._name}, {number.name} : {self._type}"
        return Tile(value.define(operation, TileType(index), non_negative=True))

    def _access(self, position: object, shape: tuple[int, ...]) -> str:
        indices = position if isinstance(position, tuple | list) else [position]
        if len(indices) != self.ndim:
            raise ValueError(f"{self} has rank {self.ndim}, but is given {len(indices)} indices")
        if len(shape) > self.ndim:
            raise ValueError(f"{self} has rank {self.ndim}, too few for a tile of shape {shape}")
        return f"{self._name}[{', '.join(value.as_index(as_operand(i)).name for i in indices)}]"

    def _element(self, thing: object) -> Value:
        operand = as_operand(thing)
        if not isinstance(operand, Value):
            return value.constant(operand, TileType(self.dtype))
        if operand.type.dtype not in (self.dtype, index):
            raise TypeError(
                f"{self} holds {self.dtype}, but is given {operand.type}; convert it with .to()"
            )
        return value.cast(operand, self.dtype)

    def load(self, position: Position, shape: int | Sequence[int], padding: TileLike = 0) -> Tile:
        """The tile that starts at `position`. One of lower rank spans the last dimensions."""
        type = TileType(self.dtype, value.as_shape(shape))
        access = self._access(position, type.shape)
        if not (isinstance(padding, int) and padding == 0):
            fill = self._element(padding)
            if fill.type.shape:
                raise TypeError(f"the padding must be a scalar, not {fill.type}")
            access += f" padding {fill.name}"
        return Tile(
            Value(get_builder().define(f"tile.load {access} : {self._type} -> {type.mlir}"), type)
        )

    def store(self, position: Position, tile: TileLike) -> None:
        """Writes a tile of the array's element type, starting at `position`."""
        stored = self._element(tile)
        access = self._access(position, stored.type.shape)
        get_builder().add(f"tile.store {stored.name}, {access} : {stored.type.mlir}, {self._type}")

    def _view(self, subscripts: Sequence[str], rank: int, order: str = "") -> "Array":
        type = spell_memref(self.dtype, rank, f"#tile.window<{rank}>")
        operation = f"tile.view {self._name}[{', '.join(subscripts)}]{order}"
        name = get_builder().define(f"{operation} : {self._type} -> {type}")
        return Array(self._label, name, type, self.dtype, rank)

    def _range(self, dim: int, part: "slice[Any, Any, Any]") -> str:
        if part.step is not None:
            raise ValueError("a view takes no step")
        if part.start is None and part.stop is None:
            return ":"
        start = _subscript(0 if part.start is None else part.start)
        stop = _subscript(self.shape[dim] if part.stop is None else part.stop)
        return f"{start.name} for {arithmetic.binary('-', stop, start).name}"

    def __getitem__(self, key: object) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{self} has rank {self.ndim}, but is given {len(keys)} subscripts")
        keys += (slice(None),) * (self.ndim - len(keys))
        rank = sum(isinstance(part, slice) for part in keys)
        if rank == 0:
            return self.load([Tile(_subscript(part)) for part in keys], ())
        subscripts = [
            self._range(dim, part) if isinstance(part, slice) else _subscript(part).name
            for dim, part in enumerate(keys)
        ]
        return self._view(subscripts, rank)

    def __setitem__(self, key: object, element: TileLike) -> None:
        keys = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, slice) for part in keys) or value.shape_of(as_operand(element)):
            raise TypeError("a subscript writes one element; write a tile with .store()")
        self.store([Tile(_subscript(part)) for part in keys], element)

    def transpose(self, *order: int) -> "Array":
        """A view whose dimension `i` is dimension `order[i]`; by default they are reversed."""
        dims = as_permutation(order, self.ndim)
        if dims == sorted(dims):
            return self
        return self._view([":"] * self.ndim, self.ndim, f" order {dims}")

    @property
    def T(self) -> "Array":
        return self.transpose()

    # Without this, Python would iterate by subscript forever.
    __iter__ = None
