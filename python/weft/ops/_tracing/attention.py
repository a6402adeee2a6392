"""`attention` and `paged_attention` in a program, with the choices that a launch makes."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._dtypes import f32, i32
from ..._programs import sizes
from ..._programs.operations import Host, Operation, check_operand
from ..._programs.sizes import Extent, Size, ceil_divide, maximum, minimum
from ..._programs.values import TracedArray, TracedFloat, allocate
from .._attention import checks, decode, prefill
from .._attention.arguments import NAMES, Operands, Options, name_operands
from .._attention.checks import CONTIGUOUS, PAGED
from .._attention.launch import find_kernel, has_narrow_window, has_positive_scale
from .._attention.splitting import BY_PLAN, WHOLE, choose_split, plan_decoding
from .._attention.tiles import AttentionTile, Features, choose_tiling
from .autocast import autocast, autocast_paged_queries
from .operands import add, as_array, get_trace, make_result, peek_shapes

# A window that is no narrower than any tile.
_WIDE = 1024


class _Sizes(NamedTuple):
    batch: Extent
    key_heads: Extent
    # The query heads of a key head.
    group: Extent
    tokens: Extent
    capacity: Extent


def _cover(tiles: tuple[AttentionTile, ...], rows: Extent) -> Extent:
    return sizes.find_first(rows <= tile.queries for tile in tiles[:-1])


@dataclass(eq=False)
class Attention(Operation):
    x: Operands
    options: Options
    head_sizes: tuple[int, int]
    page_size: int | None
    lse: TracedArray | None
    out: TracedArray

    def list_written(self) -> list[TracedArray | None]:
        return [self.lse, self.out]

    @functools.cached_property
    def _sizes(self) -> _Sizes:
        q, k, table = self.x.q, self.x.k, self.x.block_table
        if self.page_size is None:
            (batch, key_heads, capacity, _), tokens = k.shape, q.shape[2]
        else:
            (batch, pages), key_heads, tokens = table.shape, k.shape[2], q.shape[0]
            capacity = pages * self.page_size
        group = maximum(q.shape[1] // maximum(key_heads, 1), 1)
        return _Sizes(batch, key_heads, group, tokens, capacity)

    def _launch(self, host: Host, function: Any, tile: AttentionTile, **given: Any) -> None:
        """Gives a kernel the arguments that it names."""
        x, options, window = self.x, self.options, self.options.window
        is_open = isinstance(options.scale, TracedFloat) or isinstance(options.k_scale, TracedFloat)
        if window is not None:
            # A wider one hides no more.
            widest = maximum(self._sizes.capacity + self._sizes.tokens, _WIDE)
            window = minimum(window, widest)
        least = options._replace(window=1) if isinstance(options.window, Size) else options
        known = x._asdict() | {
            "scale": options.scale,
            "window": window,
            "softcap": options.softcap,
            "k_scale": options.k_scale if x.k_scale is None else x.k_scale,
            "v_scale": options.v_scale if x.v_scale is None else x.v_scale,
            "capacity": self._sizes.capacity,
            "tokens": self._sizes.tokens,
            "lse": self.lse,
            "out": self.out,
            "causal": options.causal,
            "page_size": self.page_size,
            "is_packed": self.page_size is not None,
            "positive_scale": not is_open and has_positive_scale(x, options),
            "narrow_window": has_narrow_window(x, least, tile),
            "tile": tile,
            "keys": tile.keys,
            "width": tile.value_width,
            "is_lean": tile.is_lean,
        }
        known |= dict.fromkeys(("few_queries", "plan", "parts", "stats")) | given
        is_ready = function in (decode.merge, plan_decoding)
        kernel = function if is_ready else find_kernel(function, x.q.dtype, options.softcap)
        host.launch(kernel, **{n: known[n] for n in kernel._signature.parameters if n in known})

    def _choose_split(
        self, host: Host, tile: AttentionTile, rows: Extent
    ) -> Iterator[tuple[int, Extent]]:
        """Gives the way of dealing, and the number of workers."""
        batch, key_heads, _, _, capacity = self._sizes
        each = key_heads * ceil_divide(rows, tile.queries)
        is_even = 1 if self.x.kv_lengths is None else batch == 1
        key_tiles = ceil_divide(capacity, tile.keys)
        is_mixed = self.x.q_ends is not None
        gpu = (host.target, sizes.SM_COUNT, tile.resident_blocks)
        way, workers = choose_split(*gpu, batch, each, key_tiles, is_even, is_mixed)
        for taken in host.choose(way, 3):
            yield taken, workers

    def _decode(self, host: Host, tile: AttentionTile, queries: Extent) -> None:
        batch, key_heads, group, tokens, capacity = self._sizes
        given: dict[str, Any] = {"few_queries": None if self.x.q_ends is None else queries}
        for way, workers in self._choose_split(host, tile, group * queries):
            if way == WHOLE:
                self._launch(host, decode.decode, tile, **given)
                continue
            slots = (2 * workers, key_heads, group * queries)
            split = given | {
                "parts": host.allocate((*slots, tile.value_width), f32),
                "stats": host.allocate((*slots, 3), f32),
            }
            if way == BY_PLAN:
                # A model's layers mostly have the same one.
                key = (self.x.kv_lengths, self.x.q_ends, capacity, tokens, self.options.window)
                key += (self.page_size is None, queries, tile.keys)  # type: ignore[assignment]
                split["plan"], is_new = host.reuse(key, [batch + workers + 2], i32)
                if is_new:
                    self._launch(host, plan_decoding, tile, **split)
            self._launch(host, decode.decode, tile, **split)
            self._launch(host, decode.merge, tile, **split)

    def lower(self, host: Host) -> None:
        x, (_, _, group, tokens, _) = self.x, self._sizes
        has_window, is_paged = self.options.window is not None, self.page_size is not None
        has_fp8, has_lengths = 8 in (x.k.dtype.bits, x.v.dtype.bits), x.kv_lengths is not None
        features = Features(has_window, x.mask is not None, is_paged, has_fp8, has_lengths)
        many, few, few_queries = choose_tiling(host.target, x.q.dtype, *self.head_sizes, features)
        if x.q_ends is not None:
            # A mixed batch decodes the sequences that the largest tile holds.
            queries = maximum(few[-1].queries // group, 1)
            self._decode(host, few[-1], queries)
            self._launch(host, prefill.paged_attention, many[-1], few_queries=queries)
            return
        queries = 1 if is_paged else tokens
        for is_prefill in host.choose(queries > few_queries, 2):
            tiles, rows = (many, tokens) if is_prefill else (few, group * queries)
            for number in host.choose(_cover(tiles, rows), len(tiles)):
                if is_prefill:
                    self._launch(host, prefill.attention, tiles[number])
                else:
                    self._decode(host, tiles[number], queries)


def lower_exported_attention(
    causal: bool,
    head_sizes: tuple[int, int],
    page_size: int | None,
    host: Host,
    given: dict[str, Any],
) -> None:
    """`given` has the names of the kernels' parameters. A cache's scale is an array or a number."""
    arrays = {name: x for name, x in given.items() if isinstance(x, TracedArray)}
    numbers = {name: x for name, x in given.items() if name not in arrays}
    lse = arrays.get("lse")
    options = Options(causal, None, None, None, lse is not None)._replace(**numbers)
    operands = Operands(*map(arrays.get, Operands._fields))
    Attention(operands, options, head_sizes, page_size, lse, arrays["out"]).lower(host)


def _check_options(caller: str, options: Options, head_size: int) -> Options:
    trace, numbers = get_trace(), {}
    for name, check in (
        ("scale", functools.partial(checks.as_scale, caller, "scale")),
        ("window", functools.partial(checks.as_window, caller)),
        ("softcap", functools.partial(checks.as_softcap, caller)),
        ("k_scale", functools.partial(checks.as_scale, caller, "k_scale")),
        ("v_scale", functools.partial(checks.as_scale, caller, "v_scale")),
    ):
        number = check_operand(caller, name, getattr(options, name))
        if isinstance(number, Size if name == "window" else TracedFloat):
            trace.check_number(number, check)
        elif number is not None:
            number = check(number)
        numbers[name] = number
    if numbers["scale"] is None:
        numbers["scale"] = max(head_size, 1) ** -0.5
    if isinstance(numbers["scale"], float) and isinstance(numbers["k_scale"], float):
        checks.check_scales(caller, numbers["scale"], numbers["k_scale"])
    return options._replace(causal=bool(options.causal), **numbers)


def _arrange_mask(mask: TracedArray, scores: tuple[Extent, ...]) -> TracedArray:
    """`[batch, keys]` for a padding mask, and else rank 4. The batch and heads may stay 1."""
    mask = mask[(None,) * (4 - mask.ndim)]
    mask = mask.broadcast_to((*mask.shape[:3], scores[3]))
    if sizes.are_same(mask.shape[1:3], (1, 1)):
        return mask[:, 0, 0]
    return mask.broadcast_to((*mask.shape[:2], *scores[2:]))


def _trace(caller: str, operands: Operands, options: Options, out: object) -> Any:
    arrays = {n: as_array(caller, n, x) for n, x in name_operands(caller, operands).items()}
    checks.check_dtypes(caller, {name: array.dtype for name, array in arrays.items()})
    checks.check_ranks(caller, {name: array.ndim for name, array in arrays.items()})
    if shapes := peek_shapes(arrays):
        checks.result_shape(caller, shapes)
    x = Operands(*map(arrays.get, NAMES[caller]))
    head_sizes = int(x.q.shape[-1]), int(x.v.shape[-1])
    checks.check_head_sizes(caller, *head_sizes)
    shape = (*x.q.shape[:-1], head_sizes[1])
    if x.mask is not None:
        x = x._replace(mask=_arrange_mask(x.mask, (*shape[:3], x.k.shape[2])))
    scales = {
        n: arrays[n][None] for n in ("k_scale", "v_scale") if n in arrays and not arrays[n].ndim
    }
    result = make_result(caller, shape, x.q.dtype, out)
    lse = allocate(shape[:-1], f32) if options.return_lse else None
    page_size = int(x.k.shape[1]) if caller == PAGED else None
    options = _check_options(caller, options, head_sizes[0])
    add(Attention(x._replace(**scales), options, head_sizes, page_size, lse, result))
    return result if lse is None else (result, lse)


def trace_attention(
    q: object,
    k: object,
    v: object,
    *,
    causal: bool = False,
    scale: object = None,
    kv_lengths: object = None,
    window: object = None,
    softcap: object = None,
    mask: object = None,
    sinks: object = None,
    return_lse: bool = False,
    out: object = None,
) -> Any:
    q, k, v = autocast((q, k, v), out)
    operands = Operands(q, k, v, None, kv_lengths, None, mask, sinks)
    return _trace(CONTIGUOUS, operands, Options(causal, scale, window, softcap, return_lse), out)


def trace_paged_attention(
    q: object,
    k_pages: object,
    v_pages: object,
    block_table: object,
    kv_lengths: object,
    *,
    q_ends: object = None,
    scale: object = None,
    window: object = None,
    softcap: object = None,
    sinks: object = None,
    k_scale: object = None,
    v_scale: object = None,
    return_lse: bool = False,
    out: object = None,
) -> Any:
    q = autocast_paged_queries(q, k_pages, out)
    arrays = [x if isinstance(x, TracedArray) else None for x in (k_scale, v_scale)]
    numbers = [None if isinstance(x, TracedArray) else x for x in (k_scale, v_scale)]
    operands = Operands(q, k_pages, v_pages, block_table, kv_lengths, q_ends, None, sinks, *arrays)
    return _trace(PAGED, operands, Options(True, scale, window, softcap, return_lse, *numbers), out)
