"""`a * b + c`, element by element."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from .. import _arrays, _dtypes
from .._compiled import CompiledKernel
from .._devices import choose_device
from .._dtypes import ArrayType, DType, f32, f64
from .._frontend import language
from .._frontend.array import Array
from .._kernel import kernel, type_of
from .._native import View
from ._registry import PLANNERS

Shape = tuple[int, ...]
# An array's element type, or the type of a Python number.
OperandType = DType | type

_CALLER = "fma"
_NAMES = ("a", "b", "c")


def _read(x: Any, position: Any, tile: Shape) -> Any:
    if not isinstance(x, Array):
        return x
    return x.load(position[len(position) - x.ndim :], tile[max(len(tile) - x.ndim, 0) :])


def _spans(x: Any, out: Array) -> Any:
    return not isinstance(x, Array) or x.shape == out.shape[out.ndim - x.ndim :]


@kernel(in_place=dict.fromkeys(_NAMES, "out"))
def _fma(a: Any, b: Any, c: Any, out: Array, *, tile: Shape) -> None:
    assert _spans(a, out), "a needs the last extents of out; a stride of 0 broadcasts"
    assert _spans(b, out), "b needs the last extents of out; a stride of 0 broadcasts"
    assert _spans(c, out), "c needs the last extents of out; a stride of 0 broadcasts"
    for position in language.tiles(out.shape, (1,) * (out.ndim - len(tile)) + tile):
        x, y, z = [_read(operand, position, tile) for operand in (a, b, c)]
        out.store(position, language.fma(x, y, z, out.dtype).broadcast_to(tile))


class _Tiles(NamedTuple):
    flat: Shape
    wide: Shape
    square: Shape
    tall: Shape


def _tile_classes(target: str, dtypes: Sequence[DType]) -> _Tiles:
    """A thread gets two 16-byte accesses of the narrowest array, if the widest then fits."""
    narrowest, widest = (extreme(dtype.bits for dtype in dtypes) for extreme in (min, max))
    if str(target).startswith("sm_") or target == "cpu":
        elements = min(8 * 4096 // narrowest, 8 * 16384 // widest)
        # Finding its place in two dimensions costs a thread more, so it does twice the work.
        wide, square = (2 * elements // 256, 256), (64, 64) if widest < 64 else (32, 32)
    else:
        elements = min(8 * 2048 // narrowest, 8 * 4096 // widest)
        wide, square = (elements // 128, 128), (elements // 32, 32)
    return _Tiles((elements,), wide, square, (elements // 8, 8))


def result_dtype(a: OperandType, b: OperandType, c: OperandType) -> DType:
    """That of the first array of floats. Without one: f32 if a number is a float, else `a`'s."""
    arrays = [found for found in (a, b, c) if isinstance(found, DType)]
    if not arrays:
        raise TypeError("fma: one of 'a', 'b' and 'c' must be an array")
    for name, found in zip(_NAMES, (a, b, c), strict=True):
        if found is _dtypes.bool_:
            raise TypeError(f"fma: argument '{name}' holds bool; view it as u8")
    floats = [dtype for dtype in arrays if dtype.is_float]
    return floats[0] if floats else f32 if float in (a, b, c) else arrays[0]


def result_shape(a: Shape, b: Shape, c: Shape) -> Any:
    """Broadcasts as NumPy does. The extents may be PyTorch's symbols."""
    result = [1] * max(len(a), len(b), len(c))
    for shape in (a, b, c):
        for dim, extent in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = extent
            elif extent != 1 and extent != result[dim]:
                raise ValueError(
                    f"fma: the shapes of 'a', 'b' and 'c' don't broadcast: {a}, {b} and {c}"
                )
    return tuple(result)


def _compile(
    operands: Sequence[OperandType], ranks: Sequence[int], rank: int, tile: Shape
) -> CompiledKernel:
    result = result_dtype(*operands)
    number = result if result.is_integer else f64 if f64 in operands else f32
    types = [
        ArrayType(found, own_rank) if isinstance(found, DType) else number
        for found, own_rank in zip(operands, ranks, strict=True)
    ]
    return _fma._compile(*types, ArrayType(result, rank), tile=tile)


def _tiles_for(target: str, operands: Sequence[OperandType]) -> _Tiles:
    arrays = [found for found in operands if isinstance(found, DType)]
    return _tile_classes(target, [*arrays, result_dtype(*operands)])


class _Dimension(NamedTuple):
    extent: int
    # For each array; the result is last.
    strides: Shape


def _merge(dimensions: list[_Dimension]) -> list[_Dimension]:
    """The fewest dimensions that visit the same elements, in the order of the result's memory."""
    merged: list[_Dimension] = []
    for extent, strides in sorted(dimensions, key=lambda dimension: -abs(dimension.strides[-1])):
        if merged and merged[-1].strides == tuple(extent * stride for stride in strides):
            merged[-1] = _Dimension(merged[-1].extent * extent, strides)
        elif extent != 1:
            merged.append(_Dimension(extent, strides))
    return merged or [_Dimension(1, (0,) * len(dimensions[0].strides))]


def _choose_tile(dimensions: list[_Dimension], tiles: _Tiles) -> Shape:
    """Also moves the dimension that the tile's rows should run down to the last place but one."""
    *outer, last = dimensions
    if not outer:
        return tiles.flat
    # An operand that jumps along the last dimension is read well only along its own.
    crossing = [
        dimension
        for dimension in outer
        for across, along in zip(dimension.strides, last.strides, strict=True)
        if across == 1 and abs(along) > 1
    ]
    if last.extent <= 2 * tiles.tall[1]:
        tile = tiles.tall
    else:
        tile = tiles.square if crossing or 2 * last.extent <= tiles.wide[1] else tiles.wide
    rows = max(reversed(crossing or outer), key=lambda dimension: min(dimension.extent, tile[0]))
    dimensions.remove(rows)
    dimensions.insert(-1, rows)
    return tile


# An array's element type, shape and strides; or the type of a number.
_Layout = tuple[str, Shape, Shape] | type


@functools.lru_cache(maxsize=1024)
def _describe_result(layouts: tuple[_Layout, ...]) -> tuple[Shape, DType, tuple[OperandType, ...]]:
    types = tuple(_dtypes.BY_NAME[x[0]] if isinstance(x, tuple) else x for x in layouts)
    shape = result_shape(*(x[1] if isinstance(x, tuple) else () for x in layouts))
    return shape, result_dtype(*types), types


@functools.lru_cache(maxsize=1024)
def _arrange(
    target: str, result_strides: Shape, layouts: tuple[_Layout, ...]
) -> tuple[CompiledKernel, Shape, tuple[Shape, ...]]:
    """The kernel for a call, and the shape and strides in which it takes each array."""
    shape, _, types = _describe_result(layouts)
    rank = max(len(shape), 1)

    def broadcast(extents: Shape, strides: Shape) -> Shape:
        own = (0 if extent == 1 else s for extent, s in zip(extents, strides, strict=True))
        return (0,) * (rank - len(extents)) + tuple(own)

    strides = [broadcast(*x[1:]) for x in layouts if isinstance(x, tuple)]
    by_dimension = zip(*strides, broadcast(shape, result_strides), strict=True)
    dimensions = _merge(list(map(_Dimension, shape or (1,), by_dimension)))
    tile = _choose_tile(dimensions, _tiles_for(target, types))
    # Each rank is a kernel to compile, so only 1, 2 and the caller's are used.
    rank = rank if len(dimensions) > 2 else len(dimensions)
    dimensions[:0] = [_Dimension(1, (0,) * (len(strides) + 1))] * (rank - len(dimensions))
    extents, merged = zip(*dimensions, strict=True)
    return _compile(types, [rank] * 3, rank, tile), extents, tuple(zip(*merged, strict=True))


def _needs_copy(value: object) -> TypeGuard[NDArray[Any]]:
    """No device reads a field of a packed record, or the other byte order, where it lies."""
    return isinstance(value, np.ndarray) and not (value.flags.aligned and value.dtype.isnative)


def _copy(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())


def _as_operand(value: object, name: str) -> View | int | float:
    if _needs_copy(value):
        value = _copy(value)
    if isinstance(value, np.generic) and value.dtype.name in _dtypes.BY_LIBRARY_NAME:
        value = value.item()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return _arrays.view_of(value, _CALLER, name)


def launch(a: Any, b: Any, c: Any, out: Any, device: str | None) -> Any:
    if _needs_copy(out):
        out[...] = launch(a, b, c, _copy(out), device)
        return out
    given = {"a": a, "b": b, "c": c}
    operands = {name: _as_operand(value, name) for name, value in given.items()}
    views = {name: x for name, x in operands.items() if isinstance(x, View)}
    layouts: tuple[_Layout, ...] = tuple(
        (x.dtype, x.shape, x.strides) if isinstance(x, View) else type(x) for x in operands.values()
    )
    shape, dtype, _ = _describe_result(layouts)
    if out is None:
        out = _arrays.empty_like(given[next(iter(views))], shape, dtype)
    result = views["out"] = _arrays.view_of(out, _CALLER, "out")
    chosen = choose_device(_CALLER, views, device)
    if result.dtype != dtype.name:
        raise TypeError(f"fma: argument 'out' holds {result.dtype}, but the result is {dtype}")
    if result.shape != shape:
        raise ValueError(f"fma: argument 'out' has shape {result.shape}; expected {shape}")
    if math.prod(shape) == 0:
        return out

    compiled, extents, strides = _arrange(chosen.target, result.strides, layouts)
    for (name, view), own in zip(views.items(), strides, strict=True):
        operands[name] = view.restride(extents, own)
    compiled(*operands.values(), device=chosen.name)
    return out


def fma(a: Any, b: Any, c: Any, *, out: Any = None, device: str | None = None) -> Any:
    """`a * b + c`, for arrays and numbers that broadcast as in NumPy.

    The result has the type of `a`; if that holds integers or is a number, the first array of floats
    decides. `out` may be one of the operands, but must not otherwise overlap them.
    """
    if _arrays.has_torch_tensor(a, b, c, out):
        from . import _torch_ops

        return _torch_ops.fma(a, b, c, out, device)
    return launch(a, b, c, out, device)


@dataclass(frozen=True)
class _Plan:
    types: tuple[OperandType, ...]
    ranks: tuple[int, ...]

    def exported(self) -> CompiledKernel:
        rank = max(self.ranks)
        if rank == 0:
            raise ValueError("fma: a compiled kernel needs an operand of rank 1 or more")

        def for_target(target: str) -> Any:
            tiles = _tiles_for(target, self.types)
            tile = tiles.flat if rank == 1 else tiles.square
            return _compile(self.types, self.ranks, rank, tile)._for_target(target)

        return CompiledKernel(_CALLER, [*_NAMES, "out"], for_target)

    def launchable(self, target: str) -> list[CompiledKernel]:
        flat, *others = _tiles_for(target, self.types)
        ranks = {2, max(self.ranks)} if max(self.ranks) >= 2 else set()
        choices = [(1, flat), *((rank, tile) for rank in ranks for tile in others)]
        return [_compile(self.types, [rank] * 3, rank, tile) for rank, tile in choices]


def _plan(a: object, b: object, c: object) -> _Plan:
    types: list[OperandType] = []
    ranks = []
    for name, value in zip(_NAMES, (a, b, c), strict=True):
        found = type_of(value, _CALLER, name)
        if isinstance(found, ArrayType):
            types.append(found.dtype)
        elif found is None:
            raise TypeError(f"fma: argument '{name}' must be an array or a number, or its type")
        else:
            types.append(float if found.is_float else int)
        ranks.append(found.rank if isinstance(found, ArrayType) else 0)
    result_dtype(*types)
    return _Plan(tuple(types), tuple(ranks))


PLANNERS[fma] = _plan
