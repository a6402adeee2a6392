"""`a[key] = b` inside a program."""

from dataclasses import dataclass
from typing import Any

from .._frontend.array import Array
from .._frontend.language import full, tiles
from .._launching.copying import TILE_ELEMENTS, TILE_WIDTHS, copy_elements
from .._launching.kernel import kernel
from .operations import Host, Operation
from .sizes import find_first
from .values import TracedArray


@kernel
def fill_elements(number: Any, destination: Array, *, width: int) -> None:
    tile = (TILE_ELEMENTS // width, width)
    for at in tiles(destination.shape, (*[1 for _ in destination.shape[2:]], *tile)):
        destination.store(at, full(tile, number, destination.dtype))


def _as_rows(array: TracedArray) -> TracedArray:
    return array[(None,) * max(2 - array.ndim, 0)]


@dataclass(eq=False)
class Assignment(Operation):
    target: TracedArray
    # A number, or an array of the same shape that doesn't overlap it. Either is converted.
    source: Any

    def list_written(self) -> list[TracedArray]:
        return [self.target]

    def lower(self, host: Host) -> None:
        target, is_copy = _as_rows(self.target), isinstance(self.source, TracedArray)
        source = _as_rows(self.source) if is_copy else self.source
        width = find_first(target.shape[-1] <= width for width in TILE_WIDTHS[:-1])
        for case in host.choose(width, len(TILE_WIDTHS), general=1):
            function = copy_elements if is_copy else fill_elements
            host.launch(function, source, target, width=TILE_WIDTHS[case])
