"""Chooses and launches the kernels of a call. Nothing here waits for a device."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import dlpack, interop, results, transfer
from ..._dtypes import DType, f32, i32
from ..._launching.kernel import Kernel, kernel
from ..._native import View
from .. import _operands
from . import checks, decode, prefill
from .arguments import NAMES, Operands, Options, name_operands
from .checks import CONTIGUOUS, PAGED, Shape
from .softmax import LEAST_SCALE
from .splitting import BY_PLAN, WHOLE, choose_split, plan_decoding
from .tiles import AttentionTile, Features, Tiling, choose_tiling, cover

# A window that is no narrower than any tile.
_WIDE = 1024


@functools.cache
def _make_kernel(function: Callable[..., None], fast_math: bool) -> Kernel:
    return kernel(fast_math=fast_math)(function)


def find_kernel(function: Callable[..., None], dtype: DType, softcap: object) -> Kernel:
    """The fast tanh has 11 bits, which is too few for a result in f32."""
    return _make_kernel(function, softcap is None or dtype is not f32)


class _Decoding(NamedTuple):
    tile: AttentionTile
    # The most queries of a sequence that is decoded, and the rows that they make for a key head.
    queries: int
    rows: int
    # None if no sequence is split.
    workers: int | None
    needs_plan: bool


class _Call(NamedTuple):
    """What follows from the types, shapes and strides of a call's arrays."""

    device: str
    shape: Shape
    dtype: DType
    batch: int
    key_heads: int
    # Those of `q`: of each sequence, or with pages of all.
    tokens: int
    capacity: int
    page_size: int | None
    prefill: AttentionTile | None
    decoding: _Decoding | None
    # The shape and strides with which the kernels take the mask.
    mask: tuple[Shape, Shape] | None


def _arrange_mask(mask: View, scores: Shape) -> tuple[Shape, Shape]:
    """`[batch, keys]` for a padding mask, and else rank 4. The batch and heads may stay 1."""
    missing = 4 - len(mask.shape)
    extents = (1,) * missing + mask.shape
    strides = (0,) * missing + mask.strides
    strides = tuple(0 if n == 1 else stride for n, stride in zip(extents, strides, strict=True))
    batch, heads = (extents[d] if strides[d] else min(extents[d], 1) for d in (0, 1))
    if strides[1] == strides[2] == 0:
        return (batch, scores[3]), (strides[0], strides[3])
    return (batch, heads, *scores[2:]), strides


def _count_decoded_queries(tiling: Tiling, tokens: int, batch: int, group: int) -> int:
    """In a mixed batch. It covers the mean if one tile can, as speculative decoding needs."""
    mean = math.ceil(tokens / max(batch, 1))
    is_covered = mean * group <= tiling.decoding[-1].queries
    return max(cover(tiling.decoding, mean * group if is_covered else group).queries // group, 1)


def _prepare(caller: str, has_window: bool, device: str | None, *all_views: View | None) -> _Call:
    *given, out = all_views
    views: dict[str, View] = name_operands(caller, tuple(given))
    dtypes = {name: _operands.dtype_of(view) for name, view in views.items()}
    checks.check_dtypes(caller, dtypes)
    shape = checks.result_shape(caller, {name: view.shape for name, view in views.items()})
    if out:
        _operands.check_out(caller, out, views["q"].restride(shape, (0,) * len(shape)))
    placed = {n: view for n, view in views.items() if n != "q_ends" or view.device is not None}
    chosen = _operands.choose_device_for(caller, device, **placed, out=out)

    q, k, _, table, lengths, ends, mask, *_ = Operands(*given)
    if table:
        (batch, pages), (_, page_size, key_heads, _) = table.shape, k.shape
        tokens, capacity = q.shape[0], pages * page_size
    else:
        (batch, key_heads, capacity, _), tokens, page_size = k.shape, q.shape[2], None
    group = max(q.shape[1] // max(key_heads, 1), 1)
    has_fp8 = any(dtypes[name].bits == 8 for name in checks.CACHE_NAMES[caller])
    features = Features(has_window, bool(mask), bool(table), has_fp8, bool(lengths))
    tiling = choose_tiling(chosen.target, dtypes["q"], q.shape[-1], shape[-1], features)
    if ends:
        many, queries = tiling.prefill[-1], _count_decoded_queries(tiling, tokens, batch, group)
    elif not table and tokens > tiling.few_queries:
        many, queries = cover(tiling.prefill, tokens), None
    else:
        many, queries = None, 1 if table else tokens

    decoding = None
    if queries is not None:
        rows, is_even = group * queries, not lengths or batch == 1
        tile = cover(tiling.decoding, rows)
        blocks, key_tiles = key_heads * -(-rows // tile.queries), -(-capacity // tile.keys)
        gpu = (chosen.target, chosen.sm_count, tile.resident_blocks)
        way, workers = choose_split(*gpu, batch, blocks, key_tiles, is_even, bool(ends))
        decoding = _Decoding(
            tile, queries, rows, None if way == WHOLE else int(workers), way == BY_PLAN
        )
    arranged = _arrange_mask(mask, (*shape[:3], capacity)) if mask else None
    sizes = (batch, key_heads, tokens, capacity, page_size)
    return _Call(chosen.name, shape, dtypes["q"], *sizes, many, decoding, arranged)


_PREPARERS = {
    key: _operands.remembering(functools.partial(_prepare, *key))
    for key in itertools.product((CONTIGUOUS, PAGED), (False, True))
}


def _check_options(caller: str, options: Options, call: _Call, head_size: int) -> Options:
    causal, scale, window, softcap, return_lse, k_scale, v_scale = options
    scale = max(head_size, 1) ** -0.5 if scale is None else checks.as_scale(caller, "scale", scale)
    if window is not None:
        # A wider one hides no more.
        window = min(checks.as_window(caller, window), max(call.capacity + call.tokens, _WIDE))
    if softcap is not None:
        softcap = checks.as_softcap(caller, softcap)
    if k_scale is not None:
        k_scale = checks.as_scale(caller, "k_scale", k_scale)
        checks.check_scales(caller, scale, k_scale)
    if v_scale is not None:
        v_scale = checks.as_scale(caller, "v_scale", v_scale)
    return Options(bool(causal), scale, window, softcap, bool(return_lse), k_scale, v_scale)


def _check_on_host(caller: str, operands: Operands, call: _Call, window: int | None) -> None:
    """The numbers that a device would clamp."""
    lengths, _ = transfer.read(operands.kv_lengths, caller, "kv_lengths")
    checks.check_lengths(caller, lengths, call.capacity)
    if operands.block_table is not None:
        table, _ = transfer.read(operands.block_table, caller, "block_table")
        counts: Any = 1
        if operands.q_ends is not None:
            counts = np.diff(transfer.read(operands.q_ends, caller, "q_ends")[0], prepend=0)
        checks.check_table(table, lengths, counts, window, operands.k.shape)


def _place_ends(ends: View, call: _Call, q: Any, is_on_host: bool) -> Any:
    """Checks the host's `q_ends`, and puts them where `q` is."""
    values, dtype = transfer.read(ends, PAGED, "q_ends")
    checks.check_ends(values, call.tokens)
    return ends if is_on_host else transfer.place(values, dtype, transfer.home_of(q))


def _allocate(caller: str, model: Any, shape: Shape, dtype: DType) -> tuple[Any, Any]:
    """As `results.make`, but for an array that several launches may write or read."""
    array, target = results.make(caller, model, shape, dtype)
    if target is array:
        return array, array
    view = interop.view_of(array, caller, "out")
    return array, view.read_only(False) if dlpack.is_jax_array(array) else view


def has_positive_scale(operands: Operands, options: Options) -> bool:
    """Whether the kernels may count on it. Only the device knows what an array holds."""
    k_scale = 1 if options.k_scale is None else options.k_scale
    return operands.k_scale is None and bool(options.scale * k_scale >= LEAST_SCALE)


def has_narrow_window(operands: Operands, options: Options, tile: AttentionTile) -> bool:
    """False wherever it makes no difference, so that it adds few kernels."""
    is_cut = operands.kv_lengths is not None and operands.block_table is None
    return is_cut and options.window is not None and bool(options.window < tile.keys)


def _decode(
    caller: str, model: Any, call: _Call, x: Operands, options: Options, outputs: tuple[Any, Any]
) -> None:
    assert call.decoding
    tile, queries, rows, workers, needs_plan = call.decoding
    k_scale, v_scale = x.k_scale or options.k_scale, x.v_scale or options.v_scale
    few, window = None if x.q_ends is None else queries, options.window
    plan = parts = stats = None
    if workers:
        slots = (2 * workers, call.key_heads, rows)
        _, parts = _allocate(caller, model, (*slots, tile.value_width), f32)
        _, stats = _allocate(caller, model, (*slots, 3), f32)
    if workers and needs_plan:
        _, plan = _allocate(caller, model, (call.batch + workers + 2,), i32)
        plan_decoding(
            *(x.kv_lengths, x.q_ends, call.capacity, call.tokens, window, few, plan),
            is_packed=caller == PAGED,
            keys=tile.keys,
            device=call.device,
        )
    find_kernel(decode.decode, call.dtype, options.softcap)(
        *(x.q, x.k, x.v, x.block_table, x.kv_lengths, x.q_ends, x.mask, x.sinks),
        *(options.scale, window, options.softcap, k_scale, v_scale),
        *(few, plan, parts, stats, *outputs),
        causal=options.causal,
        page_size=call.page_size,
        positive_scale=has_positive_scale(x, options),
        narrow_window=has_narrow_window(x, options, tile),
        tile=tile,
        device=call.device,
    )
    if workers:
        decode.merge(
            *(x.kv_lengths, x.q_ends, x.sinks, call.capacity, window, v_scale),
            *(few, plan, parts, stats, *outputs),
            keys=tile.keys,
            width=tile.value_width,
            is_lean=tile.is_lean,
            device=call.device,
        )


def _prefill(call: _Call, x: Operands, options: Options, outputs: tuple[Any, Any]) -> None:
    numbers = (options.scale, options.window, options.softcap)
    if x.block_table is None:
        find_kernel(prefill.attention, call.dtype, options.softcap)(
            *(x.q, x.k, x.v, x.kv_lengths, x.mask, x.sinks, *numbers, None, *outputs),
            causal=options.causal,
            positive_scale=has_positive_scale(x, options),
            tile=call.prefill,
            device=call.device,
        )
        return
    assert call.decoding
    find_kernel(prefill.paged_attention, call.dtype, options.softcap)(
        *(x.q, x.k, x.v, x.block_table, x.kv_lengths, x.q_ends, x.sinks, *numbers),
        *(x.k_scale or options.k_scale, x.v_scale or options.v_scale),
        *(call.decoding.queries, *outputs),
        page_size=call.page_size,
        positive_scale=has_positive_scale(x, options),
        tile=call.prefill,
        device=call.device,
    )


def _as_vector(scale: View | None) -> View | None:
    return scale.restride((1,), (1,)) if scale and not scale.shape else scale


def launch(caller: str, operands: Operands, options: Options, out: Any, device: str | None) -> Any:
    named = name_operands(caller, operands)
    views = Operands(
        *(interop.view_of(named[n], caller, n) if n in named else None for n in NAMES[caller])
    )
    target = None if out is None else interop.view_of(out, caller, "out")
    call = _PREPARERS[caller, options.window is not None](device, *views, target)
    options = _check_options(caller, options, call, views.q.shape[-1])
    is_on_host = views.q.device is None
    if views.q_ends and views.q_ends.device is None:
        views = views._replace(q_ends=_place_ends(views.q_ends, call, operands.q, is_on_host))
    if views.kv_lengths and is_on_host:
        _check_on_host(caller, views, call, options.window)
    if call.mask:
        views = views._replace(mask=views.mask.restride(*call.mask))
    if views.k_scale or views.v_scale:
        views = views._replace(k_scale=_as_vector(views.k_scale), v_scale=_as_vector(views.v_scale))

    is_one_launch = not call.decoding or not (call.prefill or call.decoding.workers)
    make = results.make if is_one_launch else _allocate
    if out is None:
        out, target = make(caller, operands.q, call.shape, call.dtype)
    lse = logs = None
    if options.return_lse:
        lse, logs = make(caller, operands.q, call.shape[:-1], f32)
    if call.decoding:
        _decode(caller, operands.q, call, views, options, (logs, target))
    if call.prefill:
        _prefill(call, views, options, (logs, target))
    return (out, lse) if options.return_lse else out
