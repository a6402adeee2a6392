"""Copies between strided arrays of one device."""

from .._arrays import strides
from .._arrays.device_array import DeviceArray
from .._frontend.array import Array
from .._frontend.language import tiles
from .._native import View
from .kernel import kernel

TILE_ELEMENTS = 512
TILE_WIDTHS = (4, 64, TILE_ELEMENTS)


@kernel
def copy_elements(source: Array, destination: Array, *, width: int) -> None:
    tile = (TILE_ELEMENTS // width, width)
    for at in tiles(destination.shape, (*[1 for _ in destination.shape[2:]], *tile)):
        destination.store(at, source.load(at, tile).to(destination.dtype))


def _copy(source: View, destination: View) -> None:
    views = strides.merge(source, destination)
    if (missing := 2 - len(views[0].shape)) > 0:
        views = [strides.select(view, (None,) * missing) for view in views]
    columns = views[0].shape[-1]
    copy_elements(*views, width=next((w for w in TILE_WIDTHS if w >= columns), TILE_ELEMENTS))


def install() -> None:
    """Kernels are built on `DeviceArray`, so it can't import this one."""
    DeviceArray._copy_on_device = staticmethod(_copy)
