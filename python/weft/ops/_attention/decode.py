"""The kernels for few queries. The heads that share a key head are rows of one product.

`decode` writes the result of a sequence that one worker has whole. For a split one it writes each
part's softmax, and `merge` joins those. `splitting` says who gets what.
"""

import math
from typing import Any, NamedTuple

from ..._dtypes import f32, i32, index
from ..._frontend.array import Array
from ..._frontend.language import arange, cdiv, clamp, exp2, full, maximum, minimum, tiles, where
from ..._frontend.pins import pin
from ..._frontend.tile import Tile
from ..._launching.kernel import kernel
from . import softmax
from .batch import Cache, KeyHead, Sequences
from .masking import apply_mask, broadcast_index, load_padding, make_band
from .shapes import assert_options, assert_shapes
from .softmax import CacheScale, Softmax, make_scoring, read_scale
from .splitting import Deal, Work
from .tiles import AttentionTile


class _Results(NamedTuple):
    sinks: Array | None
    v_scale: CacheScale
    lse: Array | None
    out: Array

    def write(
        self, state: Softmax, factor: Any, row: tuple[Any, ...], h: Any, key_head: Any
    ) -> None:
        """`row` has the subscripts of the rows, and `h` their heads."""
        sinks = None if self.sinks is None else self.sinks[h].to(f32)
        result, logs = softmax.finish(state, factor, sinks)
        if self.v_scale is not None:
            result *= read_scale(self.v_scale, key_head)
        self.out.scatter((*row, arange(result.shape[1])), result.to(self.out.dtype))
        if self.lse is not None:
            self.lse.scatter(row, logs)


def decode(
    q: Array,
    k: Array,
    v: Array,
    block_table: Array | None,
    kv_lengths: Array | None,
    q_ends: Array | None,
    mask: Array | None,
    sinks: Array | None,
    scale: float,
    window: int | None,
    softcap: float | None,
    k_scale: CacheScale,
    v_scale: CacheScale,
    few_queries: int | None,
    plan: Array | None,
    parts: Array | None,
    stats: Array | None,
    lse: Array | None,
    out: Array,
    *,
    causal: bool,
    page_size: int | None,
    positive_scale: bool,
    narrow_window: bool,
    tile: AttentionTile,
) -> None:
    """`narrow_window` says that `window` may be less than a tile's keys.

    Without `parts`, each sequence is a worker's whole share.
    `parts` is `[slots, key heads, rows, size of v]`, and holds `Softmax.sums`. In place of its
    last axis, `stats` has the top, the total and their factor.
    """
    BM, BN, depth, width = tile.queries, tile.keys, tile.depth, tile.value_width
    pin(threads=tile.threads, resident_blocks=tile.resident_blocks)
    cache, is_paged = Cache(k, v, block_table, page_size), block_table is not None
    B = (q if block_table is None else block_table).shape[0]
    tokens = q.shape[0 if is_paged else 2]
    sequences = Sequences(kv_lengths, q_ends, cache.capacity(), tokens, is_paged)
    assert_shapes(q, cache, sequences, mask, sinks, lse, out, tile)
    assert_options(cache, window, k_scale, v_scale)
    Hk = cache.count_heads()
    group = q.shape[1] // maximum(Hk, 1)
    most_queries: Any = sequences.count_queries(0) if q_ends is None else few_queries
    work = Work(sequences, B, window, BN, few_queries)
    results = _Results(sinks, v_scale, lse, out)
    # TMA clips only at an array's edge. So the last tile steps back to end at the length, and never
    # reads what lies past it. That would misalign a mask, and could pass a narrow window's start.
    steps_back = kv_lengths is not None and not is_paged and mask is None and not narrow_window

    def attend(b: Any, key_head: Tile, m: Tile, first: Any, last: Any, slot: Any) -> None:
        """Takes the sequence's tiles from `first` to before `last`. A `slot` of -1 is none."""
        length, count = sequences.count_keys(b), sequences.count_queries(b)
        rows = m + arange(BM)[:, None]
        query, h = rows // group, key_head * group + rows % group
        token = where(query < count, sequences.first_token(b) + query, -1)
        row = sequences.locate(b, h, token)
        source = KeyHead(cache, b, key_head, tile, q.dtype)
        multiply = source.prepare_products(lambda d: q.gather((*row, d + arange(depth))))
        whole_scale = scale if k_scale is None else scale * read_scale(k_scale, key_head)
        scoring = make_scoring(whole_scale, softcap, mask, positive_scale)
        band = make_band(0, count, length, causal, window)

        state = softmax.start(BM, width)
        begin, end = band.begin() + first * BN, band.begin() + last * BN
        if tile.is_shader:
            begin, end = clamp(begin, 0, length), clamp(end, 0, length)
        for wanted in range(begin, end, BN):
            n: Any = minimum(wanted, length - BN) if steps_back else wanted
            is_seen = band.shows(query, n, BN)
            if steps_back:
                is_seen &= arange(BN) >= (wanted - n).to(i32)
            padding = load_padding(mask, b, n, BN)
            scores = apply_mask(scoring.apply(multiply(n)), padding)
            if mask is not None and padding is None:
                outer = (broadcast_index(mask, 0, b), broadcast_index(mask, 1, h))
                scores = apply_mask(scores, mask.gather((*outer, query, n + arange(BN))))
            values = source.load_values(
                n, None if kv_lengths is None or steps_back else length, padding
            )
            scores = apply_mask(scores, is_seen)
            state = softmax.absorb(state, scores, scoring.factor, values, tile.is_shader)

        if parts is None or stats is None or slot < 0:
            results.write(state, scoring.factor, row, h, key_head)
        else:
            parts.store((slot, key_head, m, 0), state.sums)
            stats.store((slot, key_head, m, 0), state.top)
            stats.store((slot, key_head, m, 1), state.total)
            stats.store((slot, key_head, m, 2), full((BM, 1), scoring.factor, f32))

    workers = B if parts is None else parts.shape[0] // 2
    for worker, key_head, m in tiles((workers, Hk, group * most_queries), (1, 1, BM)):
        if parts is None:
            count = work.count_tiles(worker)
            if count > 0:
                attend(worker, key_head, m, 0, count, -1)
        else:
            deal = Deal(work, plan, workers)
            share = deal.share()
            for b in range(deal.owner(worker), minimum(deal.owner(worker + 1) + 1, B)):
                count, offset = work.count_tiles(b), worker * share - deal.start(b)
                first, last = maximum(offset, 0), minimum(offset + share, count)
                slot = where(first > 0, 2 * worker, where(last < count, 2 * worker + 1, -1))
                if first < last:
                    attend(b, key_head, m, first, last, slot)


@kernel(fast_math=True)
def merge(
    kv_lengths: Array | None,
    q_ends: Array | None,
    sinks: Array | None,
    capacity: int,
    window: int | None,
    v_scale: CacheScale,
    few_queries: int | None,
    plan: Array | None,
    parts: Array,
    stats: Array,
    lse: Array | None,
    out: Array,
    *,
    keys: int,
    width: int,
    is_lean: bool,
) -> None:
    """Weighs each part by its log-sum-exp, in the order of the keys, so the result is repeatable.

    A block takes one row of the sequence that a worker began and didn't finish.
    """
    PARTS, is_packed = 1 if is_lean else max(2048 // width, 1), out.ndim == 3
    B = out.shape[0] if kv_lengths is None else kv_lengths.shape[0]
    slots, Hk, rows, _ = parts.shape
    group = out.shape[1] // maximum(Hk, 1)
    sequences = Sequences(kv_lengths, q_ends, capacity, out.shape[0 if is_packed else 2], is_packed)
    deal = Deal(Work(sequences, B, window, keys, few_queries), plan, slots // 2)

    for worker, key_head, r in tiles((slots // 2 - 1, Hk, rows), (1, 1, 1)):
        b, share = deal.owner(worker + 1), deal.share()
        query, h = r // group, key_head * group + r % group
        end = cdiv(deal.end(b), share)
        is_split = deal.start(b) // share == worker and end > worker + 1
        if b < B and is_split and query < sequences.count_queries(b):
            factor = stats[2 * worker + 1, key_head, r, 2]
            state = softmax.start(1, width)
            for first in range(worker, end, PARTS):
                w = first + arange(PARTS)[:, None]
                part = (where(w < end, maximum(2 * w, 2 * worker + 1), -1), key_head, r)
                tops = stats.gather((*part, 0), -math.inf)
                top = maximum(state.top, tops.max(0, keepdims=True))
                weights, decay = exp2((tops - top) * factor), exp2((state.top - top) * factor)
                total = (stats.gather((*part, 1)) * weights).sum(0, keepdims=True)
                sums = parts.gather((*part, arange(width))) * weights
                state = Softmax(
                    top,
                    state.total * decay + total,
                    state.sums * decay + sums.sum(0, keepdims=True),
                )
            token = full((1, 1), sequences.first_token(b) + query, index)
            row = sequences.locate(b, h, token)
            _Results(sinks, v_scale, lse, out).write(state, factor, row, h, key_head)
