"""Times attention as a server calls it, in bf16 on random shapes. It needs an NVIDIA GPU.

Prefill and decoding are compared with cuDNN. Pages, uneven lengths, windows, sinks and soft caps
are compared with Weft's own speed without them. Draw from a new seed after any tuning.
"""

import argparse
import dataclasses
import functools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import timing
import torch
import turns
from results import WEFT, Comparison
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from weft.ops import attention, paged_attention

PAGE = 16
MOST_CACHE_BYTES = 4e9
MOST_PREFILL_TOKENS = 32768
# The exact scores of every query would not fit in memory.
CHECKED_QUERIES = 256


class Shape(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int

    def __str__(self) -> str:
        lengths = f"{self.queries} x {self.keys}"
        return f"{self.batch} of {lengths}, {self.heads} heads of {self.size} over {self.key_heads}"

    def cache_bytes(self) -> int:
        return 4 * self.batch * self.key_heads * self.keys * self.size

    def make(self) -> list[Tensor]:
        cache = (self.batch, self.key_heads, self.keys, self.size)
        q = timing.normal(self.batch, self.heads, self.queries, self.size)
        return [q, timing.normal(*cache), timing.normal(*cache)]


def log_uniform(draw: random.Random, low: int, high: int) -> int:
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def draw_heads(draw: random.Random) -> tuple[int, int]:
    key_heads = draw.choice([2, 4, 8])
    return key_heads * draw.choice([2, 4, 7, 8]), key_heads


def draw_prefill(draw: random.Random, shortest: int = 512) -> Shape:
    length = log_uniform(draw, shortest, 16384)
    batch = log_uniform(draw, 1, MOST_PREFILL_TOKENS // length)
    return Shape(batch, *draw_heads(draw), length, length, draw.choice([64, 128]))


def draw_decoding(draw: random.Random, least_batch: int = 1) -> Shape:
    while True:
        batch, keys = log_uniform(draw, least_batch, 128), log_uniform(draw, 512, 65536)
        shape = Shape(batch, *draw_heads(draw), 1, keys, draw.choice([64, 128]))
        if shape.cache_bytes() <= MOST_CACHE_BYTES:
            return shape


def check(result: Tensor, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> None:
    """Checks the last queries of the last head, in the first and the last sequence."""
    for b in (0, -1):
        length = int(options["kv_lengths"][b]) if "kv_lengths" in options else k.shape[2]
        queries = q[b, -1, -CHECKED_QUERIES:].double()
        keys, values = (x[b, -1, :length].double() for x in (k, v))
        scores = queries @ keys.T * q.shape[3] ** -0.5
        if cap := options.get("softcap"):
            scores = cap * torch.tanh(scores / cap)
        places = torch.arange(length, device=q.device)
        behind = places[-len(queries) :, None] - places
        if options.get("causal"):
            scores[(behind < 0) | (behind >= options.get("window", length))] = -math.inf
        sink = float(options["sinks"][-1]) if "sinks" in options else -math.inf
        weights = torch.nn.functional.pad(scores, (0, 1), value=sink).softmax(-1)[:, :-1]
        # The weights and the result are each rounded to bf16.
        bound = 2**-7 * (weights @ values.abs())
        timing.within(weights @ values, bound)(result[b, -1, -CHECKED_QUERIES:])


class Contender(NamedTuple):
    call: Callable[..., Tensor]
    make: Callable[[], list[Tensor]]
    # Takes a result, and then the operands.
    check: Callable[..., None]


def contiguous(shape: Shape, **options: Any) -> Contender:
    call = functools.partial(attention, **options)
    return Contender(call, shape.make, functools.partial(check, **options))


def cudnn(shape: Shape, causal: bool = False) -> Contender:
    def call(*operands: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            run = torch.nn.functional.scaled_dot_product_attention
            return run(*operands, is_causal=causal, enable_gqa=True)

    return Contender(call, shape.make, functools.partial(check, causal=causal))


def paged(shape: Shape, lengths: list[int]) -> Contender:
    """Shuffled pages, and a table with room for the longest sequence."""
    counts = torch.tensor([math.ceil(length / PAGE) for length in lengths])
    kv_lengths = torch.tensor(lengths, dtype=torch.int32, device="cuda")

    def make() -> list[Tensor]:
        rows = torch.randperm(int(counts.sum()), dtype=torch.int32).split(counts.tolist())
        table = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True).cuda()
        cache = (int(counts.sum()), PAGE, shape.key_heads, shape.size)
        q = timing.normal(shape.batch, shape.heads, shape.size)
        return [q, timing.normal(*cache), timing.normal(*cache), table, kv_lengths]

    def check_paged(result: Tensor, q: Tensor, k: Tensor, v: Tensor, table: Tensor, _: Any) -> None:
        ends = [0, -1]
        k, v = (pages[table[ends].long()].flatten(1, 2).transpose(1, 2) for pages in (k, v))
        check(result[ends][:, :, None], q[ends][:, :, None], k, v, kv_lengths=kv_lengths[ends])

    return Contender(paged_attention, make, check_paged)


def compare(
    group: str, shape: Shape, goal: float, contenders: Mapping[str, Contender]
) -> Comparison:
    read_bytes = shape.cache_bytes() + 2 * shape.batch * shape.heads * shape.queries * shape.size
    count = math.ceil(timing.ROTATED_BYTES / read_bytes)
    sets = {name: [c.make() for _ in range(count)] for name, c in contenders.items()}
    for name, contender in contenders.items():
        contender.check(contender.call(*sets[name][0]), *sets[name][0])
    graphs = {name: timing.capture(c.call, sets[name]) for name, c in contenders.items()}
    work = {"bytes": float(read_bytes)} if shape.queries == 1 else {}
    return Comparison(group, str(shape), timing.time_graphs(graphs, count), goal, work)


def prefill(draw: random.Random, causal: bool) -> Comparison:
    shape = draw_prefill(draw)
    contenders = {WEFT: contiguous(shape, causal=causal), "cuDNN": cudnn(shape, causal)}
    return compare("causal prefill" if causal else "full prefill", shape, 1.0, contenders)


def decoding(draw: random.Random) -> Comparison:
    shape = draw_decoding(draw)
    return compare("decoding", shape, 1.0, {WEFT: contiguous(shape), "cuDNN": cudnn(shape)})


def pages(draw: random.Random) -> Comparison:
    shape = draw_decoding(draw)
    contenders = {WEFT: paged(shape, [shape.keys] * shape.batch), "contiguous": contiguous(shape)}
    return compare(f"pages of {PAGE}", shape, 0.95, contenders)


def uneven(draw: random.Random) -> Comparison:
    """The lengths differ by up to 256 times, and have the mean of the even batch."""
    shape = draw_decoding(draw, least_batch=4)
    shares = [log_uniform(draw, 1, 256) for _ in range(shape.batch)]
    lengths = [max(shape.batch * shape.keys * share // sum(shares), 1) for share in shares]
    even = paged(shape, [shape.keys] * shape.batch)
    return compare("uneven lengths", shape, 0.85, {WEFT: paged(shape, lengths), "even": even})


def _draw_either(draw: random.Random, shortest: int = 512) -> Shape:
    return draw_prefill(draw, shortest) if draw.random() < 0.5 else draw_decoding(draw)


def window(draw: random.Random) -> Comparison:
    """The baseline's time is scaled to the keys that the window shows."""
    shape = _draw_either(draw, shortest=2048)
    width = log_uniform(draw, min(1024, shape.keys // 2), shape.keys // 2)
    ours = contiguous(shape, causal=True, window=width)
    if shape.queries == 1:
        seen, share = shape._replace(keys=width), 1.0
        ours = ours._replace(make=_sliding_views(shape, width))
    else:
        seen, share = shape, 1 - (1 - width / shape.keys) ** 2
    found = compare("window", seen, 0.85, {WEFT: ours, "no window": contiguous(seen, causal=True)})
    seconds = found.seconds | {"no window": found.seconds["no window"] * share}
    return dataclasses.replace(found, case=f"{shape}, window of {width}", seconds=seconds)


def _sliding_views(shape: Shape, width: int) -> Callable[[], list[Tensor]]:
    """Makes operands whose windows lie apart, without a whole cache for each."""

    def generate() -> Iterator[list[Tensor]]:
        while True:
            q, k, v = shape.make()
            for end in range(shape.keys, width, -width):
                yield [q, k[:, :, :end], v[:, :, :end]]

    return functools.partial(next, generate())


def with_option(draw: random.Random, name: str, goal: float) -> Comparison:
    shape = _draw_either(draw)
    value = timing.normal(shape.heads) if name == "sinks" else 50.0
    ours, plain = contiguous(shape, causal=True, **{name: value}), contiguous(shape, causal=True)
    return compare(name, shape, goal, {WEFT: ours, f"no {name}": plain})


GROUPS: dict[str, Callable[[random.Random], Comparison]] = {
    "full": functools.partial(prefill, causal=False),
    "causal": functools.partial(prefill, causal=True),
    "decoding": decoding,
    "pages": pages,
    "uneven": uneven,
    "window": window,
    "sinks": functools.partial(with_option, name="sinks", goal=0.85),
    "softcap": functools.partial(with_option, name="softcap", goal=0.75),
}


def run(seed: int = 0, count: int = 12, groups: Iterable[str] = GROUPS) -> Iterator[Comparison]:
    for name in groups:
        for number in turns.share(range(count)):
            yield GROUPS[name](random.Random(f"{name} {seed} {number}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--shapes", type=int, default=12, help="for each group")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    options = parser.parse_args()
    timing.report(run(options.seed, options.shapes, options.only))


if __name__ == "__main__":
    main()
