"""Compares the host's time for a warm operator with that for PyTorch's own. It needs an NVIDIA GPU.

Each call allocates its result. The problems are small and the batches short, so that the driver's
queue never fills and the time is the host's alone.
"""

import statistics
from collections.abc import Callable, Iterator

import timing
import torch
import turns
from launch_overhead import ROUNDS, host_seconds
from results import WEFT, Comparison

import weft

functional = torch.nn.functional
Call = Callable[[], torch.Tensor]


def compare(name: str, ours: Call, theirs: Call) -> Comparison:
    # The first call chooses and compiles, so check a warm one too.
    for _ in range(3):
        torch.testing.assert_close(ours(), theirs(), rtol=2**-6, atol=2**-5)
    with timing.alone():
        rounds = [[host_seconds(call) for call in (ours, theirs)] for _ in range(ROUNDS)]
    seconds = map(statistics.median, zip(*rounds, strict=True))
    return Comparison(
        "a warm operator", name, dict(zip((WEFT, "PyTorch"), seconds, strict=True)), 1
    )


def compare_attention(name: str, queries: int, keys: int) -> Comparison:
    q, k, v = (timing.normal(1, 8, length, 128) for length in (queries, keys, keys))
    return compare(
        name,
        lambda: weft.ops.attention(q, k, v, causal=queries > 1),
        lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=queries > 1),
    )


def run() -> Iterator[Comparison]:
    if not turns.claim():
        return
    ops = weft.ops
    x, gains, dense = timing.normal(2, 8, 512), timing.normal(512), timing.normal(512, 512).T / 16
    yield compare("matmul", lambda: ops.matmul(x, dense), lambda: torch.matmul(x, dense))
    packed = weft.quantize(dense, bits=4, group_size=128)
    rounded = packed.dequantize().bfloat16()
    yield compare("int4 matmul", lambda: ops.matmul(x, packed), lambda: torch.matmul(x, rounded))
    yield compare(
        "rms_norm",
        lambda: ops.rms_norm(x, gains),
        lambda: functional.rms_norm(x, (512,), gains, 1e-6),
    )
    yield compare_attention("attention", 128, 128)
    yield compare_attention("attention that splits its keys", 1, 2048)


if __name__ == "__main__":
    timing.report(run())
