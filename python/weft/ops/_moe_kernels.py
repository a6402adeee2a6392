"""The kernels of a mixture of experts. `grouped_matmul` runs between the last two.

A *choice* is one element of `expert_ids`. The rows between the kernels are the choices, sorted by
their experts.
"""

import math
from collections.abc import Callable
from typing import Any

from .._dtypes import f32, i32, index
from .._frontend.array import Array
from .._frontend.language import arange, exp2, fma, rsqrt, tiles, where, zeros
from .._frontend.tile import Tile
from .._launching.kernel import kernel
from .._weights.in_kernels import WeightArrays
from .._weights.parts import FRAGMENT
from ._matmul_slots import count_slots, find_slot
from ._matmul_sums import Care, Columns, Rows, sum_products
from ._matmul_tiles import ProductTile, pin_tile

Gate = Callable[[Tile, Tile], Any]

# How many of a row's choices are read together.
_CHOICES = 8


def swiglu(gate: Tile, up: Tile) -> Any:
    # A division is correctly rounded, which takes several times the instructions.
    root = rsqrt(1 + exp2(gate * -math.log2(math.e)))
    return gate * root * root * up


def _load_ids(expert_ids: Array, at: tuple[Any, Any], count: int, E: Tile) -> Tile:
    """A choice of no expert, and anything past an edge, counts as expert E."""
    ids = expert_ids.load(at, (count, _CHOICES))
    rows, columns = at[0] + arange(count)[:, None], at[1] + arange(_CHOICES)
    is_inside = (rows < expert_ids.shape[0]) & (columns < expert_ids.shape[1])
    return where(is_inside & (ids >= 0) & (ids < E), ids.to(i32), E.to(i32))


@kernel
def route(expert_ids: Array, ends: Array, sources: Array, places: Array, *, count: int) -> None:
    """Gives each sorted row its source in `x`, and each choice its sorted row or -1.

    Each expert reads all the choices, `count` rows at a time, so no atomics decide the order.
    """
    (rows, top_k), (E,) = expert_ids.shape, ends.shape
    for expert in tiles(E + 1):
        earlier = zeros((count, _CHOICES), i32)
        for j in range(0, top_k, _CHOICES):
            for row in range(0, rows, count):
                earlier += (_load_ids(expert_ids, (row, j), count, E) < expert).to(i32)
        end = earlier.sum().to(i32)
        for j in range(0, top_k, _CHOICES):
            for row in range(0, rows, count):
                is_own = _load_ids(expert_ids, (row, j), count, E) == expert
                ranks = is_own.cumsum().to(i32)
                place = where(is_own & (expert < E), end - 1 + ranks.reshape(is_own.shape), -1)
                own_rows = (row + arange(count)[:, None]).broadcast_to(is_own.shape)
                sources.scatter((place,), own_rows)
                places.scatter((where(is_own, own_rows, -1), j + arange(_CHOICES)), place)
                end += ranks[-1]
        ends.store((expert,), end)


def gate_experts(
    a: Array,
    weight: WeightArrays,
    permutation: Array | None,
    row_scales: Array | None,
    ends: Array,
    sources: Array,
    bias: Array | None,
    out: Array,
    *,
    tile: ProductTile,
    gate: Gate,
    alignment: int,
    care: Care = Care.NONE,
) -> None:
    """Multiplies gathered rows by both halves of their expert, and joins the two with `gate`.

    The second half starts at a multiple of `alignment`, which divides the tile's columns.
    """
    (E,), (rows, H) = weight.experts, out.shape
    K, _ = weight.find_extents(a.shape[1], 2 * H)
    BM, BN = tile[:2]
    # A packed tile starts at a whole fragment. If the half doesn't, each tile spares one to shift.
    is_shifted = weight.encoding is not None and alignment < FRAGMENT
    width, multiple = (BN - FRAGMENT, FRAGMENT) if is_shifted else (BN, alignment)
    assert is_shifted or H % alignment == 0, "the halves of b are not aligned"
    pin_tile(tile, is_grouped=True)

    for outer, inner, n in tiles((*count_slots(ends, E, rows, BM), H), (1, 1, width)):
        expert, start, end, offset = find_slot(ends, E, outer + inner, rows, BM)
        if start + offset < end:
            chosen = sources[start:end].load(offset, BM, -1).to(index)
            starts = (n, H // multiple * multiple + n)
            columns = Columns(weight, permutation, bias, (expert,), starts, multiple)
            left = Rows(a, row_scales, (chosen[:, None],))
            gates, ups = sum_products(left, columns, K, tile, care)
            if is_shifted:
                gates, ups = gates[:, :width], ups.extract((0, H % FRAGMENT), (BM, width))
            gated = gate(gates, ups)
            assert gated.shape == gates.shape, "moe: 'gate' must give a tile of its operands' shape"
            out[start:end].store((offset, n), gated.to(out.dtype))


@kernel
def combine(results: Array, places: Array, expert_weights: Array, out: Array, *, span: int) -> None:
    """Sums each row's results in the order of its choices."""
    for row, n in tiles(out.shape, (1, span)):
        total = zeros(span, f32)
        for first in range(0, places.shape[1], _CHOICES // 2):
            # Unrolled, so that these loads are in flight together.
            for j in tuple(range(_CHOICES // 2)):
                place = places.load((row, first + j), (), -1)
                factor = where(place >= 0, expert_weights.load((row, first + j), ()).to(f32), 0)
                total = fma(results.load((place, n), span).to(f32), factor, total)
        out.store((row, n), total.to(out.dtype))
