"""Python's `print`, on the device."""

import functools
import operator
from collections.abc import Iterable, Iterator

from .._dtypes import i32, i64, u64
from .branches import branch, truth
from .builder import get_builder, quote
from .tile import Tile
from .value import Value, cast

_WRAPPED = "(add 2**64 to each negative u64 above)"


def _flatten(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if isinstance(item, tuple) and any(isinstance(x, Tile) for x in _flatten(item)):
            yield from _flatten(item)
        else:
            yield item


def _as_signed(value: Value) -> Value:
    """The IR prints every integer as a signed one."""
    dtype = value.type.dtype
    return cast(value, i32 if dtype.bits < 32 else i64) if dtype.kind == "unsigned" else value


def _note_wrapping(tiles: Iterable[Tile]) -> None:
    """No signed type holds every u64."""
    if signs := [(tile.to(i64) < 0).max() for tile in tiles if tile.dtype is u64]:
        has_wrapped = truth(functools.reduce(operator.or_, signs))
        branch(has_wrapped, lambda: print_on_device(_WRAPPED), lambda: None)


def print_on_device(*items: object, **options: object) -> None:
    """The IR prints a label and then values, so text that follows a tile starts another line."""
    if options:
        raise TypeError(f"a kernel's print takes no keyword, but is given {', '.join(options)}")
    lines: list[tuple[list[str], list[Value]]] = [([], [])]
    for item in _flatten(items):
        if isinstance(item, Tile):
            lines[-1][1].append(_as_signed(item._value))
        elif lines[-1][1]:
            lines.append(([str(item)], []))
        else:
            lines[-1][0].append(str(item))
    for words, values in lines:
        operation = f"tile.print {quote(' '.join(words))}"
        if values:
            types = ", ".join(value.type.mlir for value in values)
            operation += f", {', '.join(value.name for value in values)} : {types}"
        get_builder().add(operation)
    _note_wrapping(item for item in _flatten(items) if isinstance(item, Tile))
