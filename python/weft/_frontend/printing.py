"""Python's `print`, on the device."""

from collections.abc import Iterable, Iterator

from .builder import get_builder, quote
from .tile import Tile
from .value import Value


def _flatten(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if isinstance(item, tuple) and any(isinstance(x, Tile) for x in _flatten(item)):
            yield from _flatten(item)
        else:
            yield item


def print_on_device(*items: object, **options: object) -> None:
    """The IR prints a label and then values, so text that follows a tile starts another line."""
    if options:
        raise TypeError(f"a kernel's print takes no keyword, but is given {', '.join(options)}")
    lines: list[tuple[list[str], list[Value]]] = [([], [])]
    for item in _flatten(items):
        if isinstance(item, Tile):
            lines[-1][1].append(item._value)
        elif lines[-1][1]:
            lines.append(([str(item)], []))
        else:
            lines[-1][0].append(str(item))
    for words, values in lines:
        operation = f"tile.print {quote(' '.join(words))}"
        if values:
            types = ", ".join(value.type.mlir for value in values)
            operation += f", {', '.join(value.name for value in values)} : {types}"
        if marks := [str(n) for n, x in enumerate(values) if x.type.dtype.kind == "unsigned"]:
            operation += f" {{tile.unsigned = array<i32: {', '.join(marks)}>}}"
        get_builder().add(operation)
