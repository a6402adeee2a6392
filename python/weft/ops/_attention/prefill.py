"""The kernels for many queries. A block takes a tile of one head's queries through all its keys."""

from collections.abc import Callable
from typing import Any

from ..._dtypes import f32, u32
from ..._frontend.array import Array
from ..._frontend.language import arange, cdiv, clamp, maximum, minimum, tiles, where
from ..._frontend.pins import pin
from ..._frontend.tile import Tile
from . import softmax
from .batch import Cache, KeyHead, Sequences
from .masking import Band, apply_mask, broadcast_index, load_padding, make_band
from .shapes import assert_options, assert_shapes
from .softmax import CacheScale, Scoring, Softmax, make_scoring, read_scale
from .tiles import AttentionTile

# What the L2 cache of a large GPU keeps, beside the queries and results that pass through.
_CACHED_BYTES = 32 << 20


def _attend(
    load_queries: Callable[[Any], Tile],
    source: KeyHead,
    band: Band,
    scoring: Scoring,
    values_end: Tile | None,
    mask: Array | None = None,
    mask_row: tuple[Any, ...] = (),
) -> Softmax:
    """Visits only the band's tiles, and masks only those on its edges."""
    BM, BN = source.tile.queries, source.tile.keys
    end = band.end(BM)
    inner_begin, inner_end = band.interior(BM, BN)
    multiply = source.prepare_products(load_queries)

    def step(state: Softmax, n: Any, is_edge: bool) -> Softmax:
        is_seen = band.shows(arange(BM)[:, None], n, BN) if is_edge else None
        padding = load_padding(mask, source.b, n, BN)
        scores = apply_mask(scoring.apply(multiply(n)), padding)
        if mask is not None and padding is None:
            scores = apply_mask(scores, mask.load((*mask_row, n), (BM, BN)))
        scores = apply_mask(scores, is_seen)
        values = source.load_values(n, values_end if is_edge else None, padding)
        return softmax.absorb(state, scores, scoring.factor, values, source.tile.is_shader)

    state = softmax.start(BM, source.tile.value_width)
    if source.tile.is_lean or (mask is not None and mask.ndim == 4):
        # With a whole mask, a second loop would save little and need its own stages of that.
        for n in range(band.begin(), end, BN):
            state = step(state, n, True)
        return state
    for n in range(inner_begin, inner_end, BN):
        state = step(state, n, False)
    if band.low is None:
        for n in range(inner_end, end, BN):
            state = step(state, n, True)
    else:
        # One loop takes both edges, and jumps over the interior.
        jump = inner_end - inner_begin
        for n in range(band.begin(), end - jump, BN):
            state = step(state, where(n < inner_begin, n, n + jump), True)
    return state


def _order_by_cost(
    number: Tile, count: Tile, q: Array, cache: Cache, tile: AttentionTile
) -> tuple[Any, Any, Any]:
    """A causal tile's sequence and head, and how many of the head's `count` tiles cost more.

    Blocks end together if costs fall slowly along the walk, so many heads advance side by side: as
    many as L2 holds the keys and values of. A division of 64 bits would spill.
    """
    key_bytes = (tile.width + tile.value_width) * q.dtype.bits // 8
    room = _CACHED_BYTES // key_bytes
    number, count, B, H, Hk, keys = (
        x.to(u32)
        for x in (
            number,
            count,
            *q.shape[:2],
            cache.count_heads(),
            clamp(cache.capacity(), 1, room),
        )
    )
    key_heads = B * Hk
    size = cdiv(key_heads, cdiv(key_heads, room // keys)) * (H // Hk)
    first = number // (size * count) * size
    inside, width = number - first * count, minimum(size, B * H - first)
    head = first + inside % width
    return int(head // H), int(head % H), int(inside // width)


def attention(
    q: Array,
    k: Array,
    v: Array,
    kv_lengths: Array | None,
    mask: Array | None,
    sinks: Array | None,
    scale: float,
    window: int | None,
    softcap: float | None,
    few_queries: int | None,
    lse: Array | None,
    out: Array,
    *,
    causal: bool,
    positive_scale: bool,
    tile: AttentionTile,
) -> None:
    """Leaves a call of at most `few_queries` to `decode`."""
    B, H, Lq, _ = q.shape
    cache = Cache(k, v, None, None)
    sequences = Sequences(kv_lengths, None, cache.capacity(), Lq, False)
    assert_shapes(q, cache, sequences, mask, sinks, lse, out, tile)
    assert_options(cache, window, None, None)
    BM = tile.queries
    pin(threads=tile.threads)
    scoring = make_scoring(scale, softcap, mask, positive_scale)

    def write_tile(b: Tile, h: Tile, m: Tile) -> None:
        source = KeyHead(cache, b, cache.find_head(h, H), tile, q.dtype)
        length = sequences.count_keys(b)
        mask_row: tuple[Any, ...] = ()
        if mask is not None and mask.ndim == 4:
            mask_row = (broadcast_index(mask, 0, b), broadcast_index(mask, 1, h), m)
        state = _attend(
            lambda d: q.load((b, h, m, d), (BM, tile.depth)),
            source,
            make_band(m, Lq, length, causal, window),
            scoring,
            None if kv_lengths is None else length,
            mask,
            mask_row,
        )
        sink = None if sinks is None else sinks[h].to(f32)
        result, logs = softmax.finish(state, scoring.factor, sink)
        out.store((b, h, m, 0), result.to(out.dtype))
        if lse is not None:
            lse.store((b, h, m), logs.reshape(BM))

    taken = Lq if few_queries is None else where(Lq > few_queries, Lq, 0)
    if causal and window is None and tile.is_persistent:
        count = cdiv(taken, BM)
        assert B * H * count < 2**31, "q has too many tiles"
        for number in tiles(B * H * count):
            b, h, rank = _order_by_cost(number, count, q, cache, tile)
            write_tile(b, h, maximum(count - 1 - rank, 0) * BM)
        return
    for b, h, m in tiles((B, H, taken), (1, 1, BM)):
        # Later queries see more keys, so they start first.
        write_tile(b, h, maximum(cdiv(Lq, BM) * BM - BM - m, 0) if causal else m)


def _find_sequence(sequences: Sequences, batch: Tile, slot: Tile, BM: int) -> Any:
    """The owner of `slot`, where sequence `b` has the slots from `first_token(b) // BM + b` on.

    That gives each a slot for every tile of its queries, and needs no sum over the batch.
    """
    low: Any = 0
    high = batch
    while low < high:
        middle = (low + high + 1) >> 1
        is_reached = sequences.first_token(middle) // BM + middle <= slot
        low, high = where(is_reached, middle, low), where(is_reached, high, middle - 1)
    return low


def paged_attention(
    q: Array,
    k: Array,
    v: Array,
    block_table: Array,
    kv_lengths: Array,
    q_ends: Array,
    sinks: Array | None,
    scale: float,
    window: int | None,
    softcap: float | None,
    k_scale: CacheScale,
    v_scale: CacheScale,
    few_queries: int | None,
    lse: Array | None,
    out: Array,
    *,
    page_size: int,
    positive_scale: bool,
    tile: AttentionTile,
) -> None:
    """Leaves out the sequences of at most `few_queries`, which `decode` takes.

    The tokens past the last end count as one more sequence, which has no keys.
    """
    T, H, _ = q.shape
    B, BM = block_table.shape[0], tile.queries
    cache = Cache(k, v, block_table, page_size)
    sequences = Sequences(kv_lengths, q_ends, cache.capacity(), T, True)
    assert_shapes(q, cache, sequences, None, sinks, lse, out, tile)
    assert_options(cache, window, k_scale, v_scale)
    pin(threads=tile.threads)
    by_head, slots = q.transpose(1, 0, 2), T // BM + B + 1

    def write_tile(b: Tile, h: Tile, first: Tile, count: Tile, m: Tile) -> None:
        key_head, length = cache.find_head(h, H), sequences.count_keys(b)
        whole_scale = scale if k_scale is None else scale * read_scale(k_scale, key_head)
        scoring = make_scoring(whole_scale, softcap, None, positive_scale)
        state = _attend(
            lambda d: by_head.load((h, first + m, d), (BM, tile.depth)),
            KeyHead(cache, b, key_head, tile, q.dtype),
            make_band(m, count, length, True, window),
            scoring,
            length,
        )
        sink = None if sinks is None else sinks[h].to(f32)
        result, logs = softmax.finish(state, scoring.factor, sink)
        if v_scale is not None:
            result *= read_scale(v_scale, key_head)
        out[first : first + count, h].store((m, 0), result.to(out.dtype))
        if lse is not None:
            lse[first : first + count, h].store(m, logs.reshape(BM))

    for step, h in tiles((slots, H), (1, 1)):
        # Later queries see more keys, so they start first.
        slot = slots - 1 - step
        b = _find_sequence(sequences, B, slot, BM)
        first = sequences.first_token(b)
        count = T - first if b == B else sequences.count_queries(b)
        m = (slot - first // BM - b) * BM
        if m < count and (few_queries is None or count > few_queries or b == B):
            write_tile(b, h, first, count, m)
