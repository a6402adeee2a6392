"""The main loop of the matrix products, which gives the sums of one tile."""

import enum
from typing import Any, NamedTuple

from .._dtypes import DType, f32, f64, i32
from .._frontend.array import Array
from .._frontend.language import arange, concatenate, fma, mma, where, zeros
from .._frontend.tile import Tile
from .._weights.encoding import ScaledEncoding, WeightTile
from .._weights.in_kernels import WeightArrays
from .._weights.parts import WHOLE, Position
from ._matmul_rounding import reorder_for_bytes
from ._matmul_tiles import ProductTile

_MOST_STEP_SUMS = 192 * 128
_MANY_ROWS, _GATHERED_DEPTH = 64, 16


class Care(enum.Enum):
    """How a product keeps a weight's values, which may not suit the activations' type."""

    NONE = enum.auto()
    # They may dequantize to infinity. Rows that only pad K are made zero, as 0 times that is NaN.
    MASK = enum.auto()
    # That, and the product is in f32, so that they don't underflow either.
    WIDEN = enum.auto()
    # The scales have more digits. Each becomes two terms, which spares the codes a trip to f32.
    SPLIT_SCALES = enum.auto()


class Rows(NamedTuple):
    """A tile's rows of the left operand."""

    a: Array
    # What multiplies each row, if they are rounded to 8 bits.
    scales: Array | None
    # The first one's place, less its last index. A column of indices in place of that gathers.
    at: Position

    def load(self, k: Any, shape: tuple[int, int]) -> Tile:
        if self.at[-1].shape:
            return self.a.gather((*self.at, k + arange(shape[1])))
        return self.a.load((*self.at, k), shape)

    def skip(self, count: int) -> "Rows":
        """Those from this one on. They must not be gathered."""
        return self._replace(at=(*self.at[:-1], self.at[-1] + count)) if count else self

    def gather(self, columns: Tile, count: int) -> Tile:
        *outer, m = self.at
        return self.a.gather((*outer, m if m.shape else m + arange(count)[:, None], columns))

    def rescale(self, sums: Tile) -> Tile:
        if self.scales is None:
            return sums
        if self.at[-1].shape:
            return sums * self.scales.gather(self.at)
        return sums * self.scales.load(self.at, sums.shape[0])[:, None]


class Columns(NamedTuple):
    """The columns of a weight that multiply those rows: a tile's worth from each of `starts`."""

    weight: WeightArrays
    permutation: Array | None
    bias: Array | None
    # Empty if there are no experts.
    expert: Position
    starts: tuple[Any, ...]
    # Each start is a multiple of this.
    alignment: int


def _split_scales(weight: WeightArrays, tile: WeightTile, dtype: DType) -> Tile:
    """With 4-bit codes and f16 scales, this rounds each value once, as a product in f32 would."""
    encoding: Any = weight.encoding
    codes, scales = encoding.load_codes(tile, dtype), encoding.load_scales(tile, dtype)
    high = scales.to(dtype)
    low = (scales - high.to(f32)).to(dtype)
    return fma(codes, tile.spread(high), codes * tile.spread(low))


def _load_codes(encoding: ScaledEncoding, tile: WeightTile, dtype: DType) -> Tile:
    codes = encoding.load_codes(tile, dtype)
    return reorder_for_bytes(codes, encoding.bits) if dtype.bits == 8 else codes


def _sum_dequantized(
    rows: Rows, columns: Columns, K: Tile, tile: ProductTile, care: Care
) -> tuple[Tile, ...]:
    _, permutation, _, expert, starts, alignment = columns
    weight = columns.weight.load_scalars(expert)
    BM, BN, BK = tile[:3]
    masks = care in (Care.MASK, Care.WIDEN)
    if permutation is not None and tile.has_few_registers:
        # A step's subscripts would spill beside many sums or wide codes, or if kept for a mask.
        encoding: Any = weight.encoding
        is_crowded = BM >= _MANY_ROWS or encoding.bits > 4 or masks
        BK = min(BK, _GATHERED_DEPTH) if is_crowded else BK
    sum_type = f64 if rows.a.dtype is f64 else f32 if rows.a.dtype.is_float else i32
    sums = tuple(zeros((BM, BN), sum_type) for _ in starts)
    for k in range(0, K, BK):
        if permutation is None:
            x = rows.load(k, (BM, BK))
        else:
            sources = permutation.load((*expert, k), BK, -1)
            x = rows.gather(sources, BM)
        if care is Care.WIDEN:
            x = x.to(f32)
        weights = tuple(
            _split_scales(weight, weight.select((*expert, k, n), (BK, BN), alignment), x.dtype)
            if care is Care.SPLIT_SCALES
            else weight.load((*expert, k, n), (BK, BN), alignment, x.dtype)
            for n in starts
        )
        if masks:
            is_row = arange(BK) < K - k if permutation is None else sources >= 0
            weights = tuple(where(is_row[:, None], w, 0) for w in weights)
        sums = tuple(mma(x, w, total) for w, total in zip(weights, sums, strict=True))
    return sums


def _load_groups(
    encoding: ScaledEncoding, tile: WeightTile, depth: int, dtype: DType
) -> tuple[tuple[Tile, Tile], ...]:
    """The codes and the scales of each `depth` rows of the tile."""
    *expert, k, n = tile.at
    codes, shape = _load_codes(encoding, tile, dtype), (depth, tile.shape[1])
    return tuple(
        (
            codes[first : first + depth],
            encoding.load_scales(
                WeightTile(tile.parts, tile.arrays, (*expert, k + first, n), shape, tile.alignment),
                dtype,
            ),
        )
        for first in range(0, tile.shape[0], depth)
    )


def _add_groups(
    inputs: tuple[Tile, ...], groups: tuple[tuple[Tile, Tile], ...], sums: Tile
) -> Tile:
    for x, (codes, scales) in zip(inputs, groups, strict=True):
        sums = fma((x @ codes).to(f32), scales, sums)
    return sums


def _sum_codes(rows: Rows, columns: Columns, K: Tile, tile: ProductTile) -> tuple[Tile, ...]:
    """Multiplies the rows by the codes themselves, and applies the scales to the sums."""
    _, _, _, expert, starts, alignment = columns
    weight = columns.weight.load_scalars(expert)
    encoding: Any = weight.encoding
    BM, BN, BK = tile[:3]
    dtype, is_whole = rows.a.dtype, encoding.group_size == WHOLE
    depth = BK if is_whole else min(BK, encoding.group_size)
    # A step's sums are live beside the totals, so a large tile multiplies half its rows at a time.
    height = BM // 2 if BM * BN > _MOST_STEP_SUMS else BM
    bands = tuple(rows.skip(first) for first in range(0, BM, height))
    start = zeros((height, BN), i32 if is_whole and dtype.is_integer else f32)
    sums = tuple(tuple(start for _ in starts) for _ in bands)
    for k in range(0, K, BK):
        inputs = tuple(
            tuple(band.load(k + offset, (height, depth)) for offset in range(0, BK, depth))
            for band in bands
        )
        parts = tuple(weight.select((*expert, k, n), (BK, BN), alignment) for n in starts)
        weights: Any = tuple(
            _load_codes(encoding, part, dtype)
            if is_whole
            else _load_groups(encoding, part, depth, dtype)
            for part in parts
        )
        sums = tuple(
            tuple(
                mma(x[0], w, total) if is_whole else _add_groups(x, w, total)
                for w, total in zip(weights, totals, strict=True)
            )
            for x, totals in zip(inputs, sums, strict=True)
        )
    joined = tuple(concatenate(halves) for halves in zip(*sums, strict=True))
    if not is_whole:
        return joined
    parts = tuple(weight.select((*expert, 0, n), (BK, BN), alignment) for n in starts)
    return tuple(
        total.to(f32) * encoding.load_scales(part, dtype).broadcast_to((1, BN))
        for part, total in zip(parts, joined, strict=True)
    )


def sum_products(
    rows: Rows, columns: Columns, K: Tile, tile: ProductTile, care: Care
) -> tuple[Tile, ...]:
    """A tile of sums, with the bias, for each of the columns' starts."""
    if tile.splits_pair and len(columns.starts) > 1:
        parts = tuple(columns._replace(starts=(n,)) for n in columns.starts)
        return tuple(sum_products(rows, part, K, tile, care)[0] for part in parts)
    if tile.scales_sums or multiplies_codes(rows.a, columns.weight):
        sums = _sum_codes(rows, columns, K, tile)
    else:
        sums = _sum_dequantized(rows, columns, K, tile, care)
    sums = tuple(rows.rescale(total) for total in sums)
    bias = columns.bias
    if bias is None:
        return sums
    return tuple(
        total + bias.load((*columns.expert, n), tile.columns).to(total.dtype)
        for n, total in zip(columns.starts, sums, strict=True)
    )


def multiplies_codes(a: Array, weight: WeightArrays) -> bool:
    return weight.encoding is not None and a.dtype.bits == 8
