"""Reductions and scans that call a kernel author's function."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import combining
from .builder import get_builder
from .calls import Frame
from .tile import Tile, as_operand, as_value
from .value import Operand, Value

Tiles = TypeVar("Tiles", Tile, tuple[Tile, ...])


def _apply(
    tiles: object,
    combine: Callable[..., Any],
    build: Callable[[Sequence[Value], combining.Combiner], Sequence[Value]],
) -> Any:
    if not callable(combine):
        raise TypeError(f"the combiner must be a function, not {combine!r}")
    if isinstance(tiles, tuple) and not tiles:
        raise ValueError("expected one or more tiles")
    place = get_builder().location

    def combiner(*elements: Value) -> list[Operand]:
        result = Frame(place.file, ChainMap(), []).call(combine, list(map(Tile, elements)), {})
        return list(map(as_operand, result if isinstance(result, tuple) else [result]))

    if isinstance(tiles, tuple):
        return tuple(map(Tile, build(list(map(as_value, tiles)), combiner)))
    return Tile(build([as_value(tiles)], combiner)[0])


def reduce(
    tiles: Tiles, axis: combining.Axes, combine: Callable[..., Any], *, keepdims: bool = False
) -> Tiles:
    """Combines the elements along `axis`, in an order that is unspecified but repeatable.

    `combine` takes a scalar of each tile and then another of each, and returns one of each. It must
    be associative and commutative, and hold only arithmetic and conditions.
    """
    result: Tiles = _apply(tiles, combine, lambda x, f: combining.reduce(x, axis, f, keepdims))
    return result


def scan(
    tiles: Tiles, axis: int | None, combine: Callable[..., Any], *, reverse: bool = False
) -> Tiles:
    """Combines each element with all that come before it along `axis`.

    `combine` is as in `reduce`, but need not be commutative: the earlier elements come first.
    """
    result: Tiles = _apply(tiles, combine, lambda x, f: combining.scan(x, axis, f, reverse))
    return result
