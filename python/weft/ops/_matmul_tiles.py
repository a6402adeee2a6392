"""A product's tiles, and which one a problem takes. `lib/Tiling` decides both."""

import functools
from typing import Any, NamedTuple

from .. import _native
from .._compiling.targets import describe_target
from .._dtypes import DType, bf16
from .._frontend.pins import pin
from .._programs import sizes
from .._programs.sizes import Extent


class ProductTile(NamedTuple):
    rows: int
    columns: int
    depth: int
    # Whether blocks may share K.
    may_share: bool = True
    # Pins, or 0.
    threads: int = 0
    resident_blocks: int = 0
    # Each group's scales multiply its sums, and not its codes.
    scales_sums: bool = False
    # Each product of a pair has its own loop, so one weight is live at a time.
    splits_pair: bool = False
    has_few_registers: bool = False


def pin_tile(tile: ProductTile, is_grouped: bool = False) -> None:
    """In the kernel language. Stream-K would deal out experts' tiles that turn out to be empty."""
    pin(
        stream_k=1 if is_grouped else None,
        splits=None if tile.may_share else 1,
        threads=tile.threads or None,
        resident_blocks=tile.resident_blocks or None,
    )


class ProductKind(NamedTuple):
    """`lib/Tiling/Products.h` has the meanings."""

    dtype: DType
    code_bits: int = 0
    decode_instructions: float = 0
    scaling_instructions: float = 0
    is_grouped: bool = False
    is_paired: bool = False
    computes_operands: bool = False
    has_deep_batch: bool = False


# The reference interpreter runs any tile alike, but for its padding.
_REFERENCE_TILES = (ProductTile(8, 64, 64), ProductTile(64, 64, 64))


class Chooser:
    """For one kind of product on one target."""

    def __init__(self, kind: ProductKind, target: str) -> None:
        self._name = f"tile{hash((kind, target)):x}".replace("-", "_")
        self._native = None
        self.tiles: tuple[ProductTile, ...] = _REFERENCE_TILES
        if not describe_target(target).is_cpu:
            dtype, *rest = kind
            described: Any = (dtype.bits, dtype.is_float, dtype is bf16, *rest)
            self._native = _native.ProductChooser(_native.ProductKind(*described), target)
            few = describe_target(target).has_few_registers
            listed = self._native.list_tiles()
            self.tiles = tuple(ProductTile._make((*tile, few)) for tile in listed)

    def choose(
        self, rows: Extent, depth: Extent, columns: Extent, count: Extent, cores: Extent
    ) -> Extent:
        """A position among `tiles`. `count` is that of the experts, or else of the batch."""
        if self._native is None:
            return sizes.select(rows > self.tiles[0].rows, 1, 0)
        operands = (rows, depth, columns, count, cores)
        return sizes.apply_formula(self._name, self._native.choose, operands)

    def find(self, rows: int, depth: int, columns: int, count: int, cores: int) -> ProductTile:
        return self.tiles[int(self.choose(rows, depth, columns, count, cores))]


find_chooser = functools.cache(Chooser)
