"""Python's `print`, on the device."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from .builder import get_builder, quote
from .tile import Tile, holds_tile
from .value import Value

NEEDS_F_STRING = "text takes run-time values only in an f-string"


class Text(str):
    """An f-string with run-time values. It reads as their source, but prints as their values."""

    parts: Sequence[object]

    def __new__(cls, spelling: str, parts: Sequence[object]) -> "Text":
        text = super().__new__(cls, spelling)
        text.parts = parts
        return text

    @staticmethod
    def join_parts(parts: Sequence[str]) -> str:
        spelling = "".join(parts)
        if not any(isinstance(part, Text) for part in parts):
            return spelling
        # `print` puts spaces between its items.
        runs = itertools.groupby(parts, lambda part: isinstance(part, Text))
        items = [x for is_text, run in runs for x in (run if is_text else ["".join(run).strip()])]
        return Text(spelling, [item for item in items if item])


def _flatten(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if isinstance(item, Text):
            yield from _flatten(item.parts)
        elif isinstance(item, tuple) and holds_tile(item):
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
