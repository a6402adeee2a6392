"""The kernels of the matrix products. `make_kernel` binds each to an encoding, or to none."""

from .._frontend.array import Array
from .._frontend.language import arange, cdiv, tiles
from .._frontend.language import zeros as zero_tile
from .._frontend.tile import Tile
from .._launching.kernel import kernel
from .._weights.in_kernels import WeightArrays
from .._weights.parts import FRAGMENT
from ._matmul_slots import count_slots, find_slot
from ._matmul_sums import Care, Columns, Rows, multiplies_codes, sum_products
from ._matmul_tiles import ProductTile, pin_tile


def _check_shapes(
    a: Array, weight: WeightArrays, permutation: Array | None, bias: Array | None, out: Array
) -> tuple[Tile, Tile]:
    """Gives K and N."""
    experts = weight.experts
    K, N = weight.find_extents(a.shape[-1], out.shape[-1])
    if multiplies_codes(a, weight):
        assert a.shape[-1] == cdiv(K, FRAGMENT) * FRAGMENT, "b needs a row for each column of a"
    elif permutation is None:
        assert a.shape[-1] == K, "b needs a row for each column of a"
    else:
        assert permutation.shape == (*experts, K), "permutation needs an element for each row of b"
    assert out.shape == (*a.shape[:-1], N), "out needs the rows of a and the columns of b"
    assert bias is None or bias.shape == (*experts, N), "bias needs an element for each column of b"
    weight.check_parts(K, N)
    return K, N


def matmul(
    a: Array,
    weight: WeightArrays,
    permutation: Array | None,
    row_scales: Array | None,
    bias: Array | None,
    out: Array,
    *,
    tile: ProductTile,
    care: Care = Care.NONE,
) -> None:
    K, N = _check_shapes(a, weight, permutation, bias, out)
    pin_tile(tile)
    *batch, M, _ = a.shape
    for *row, n in tiles((*batch, M, N), (*[1 for _ in batch], tile.rows, tile.columns)):
        columns = Columns(weight, permutation, bias, (), (n,), tile.columns)
        (sums,) = sum_products(Rows(a, row_scales, (*row,)), columns, K, tile, care)
        out.store((*row, n), sums.to(out.dtype))


def grouped_matmul(
    a: Array,
    weight: WeightArrays,
    permutation: Array | None,
    row_scales: Array | None,
    ends: Array,
    bias: Array | None,
    out: Array,
    *,
    tile: ProductTile,
    care: Care = Care.NONE,
) -> None:
    K, N = _check_shapes(a, weight, permutation, bias, out)
    (E,) = weight.experts
    assert ends.ndim == 2 or ends.shape[0] == E, "ends needs an element for each expert"
    rows = a.shape[0]
    BM, BN = tile[:2]
    pin_tile(tile, is_grouped=True)

    for outer, inner, n in tiles((*count_slots(ends, E, rows, BM), N), (1, 1, BN)):
        expert, start, end, offset = find_slot(ends, E, outer + inner, rows, BM)
        if start + offset < end:
            columns = Columns(weight, permutation, bias, (expert,), (n,), BN)
            (sums,) = sum_products(Rows(a, row_scales, (start + offset,)), columns, K, tile, care)
            out[start:end].store((offset, n), sums.to(out.dtype))
        if expert == E:
            out.store((start + offset, n), zero_tile((BM, BN), out.dtype))


@kernel
def permute_columns(a: Array, permutation: Array, out: Array) -> None:
    """Does once what each tile of a product would repeat."""
    BM, BK = 4, 256
    for m, k in tiles(out.shape, (BM, BK)):
        out.store((m, k), a.gather((m + arange(BM)[:, None], permutation.load(k, BK, -1))))
