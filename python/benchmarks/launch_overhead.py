"""Compares the host's time for a cached launch in Weft and in Triton. It needs an NVIDIA GPU.

Both get the same tensors and compile-time values. Triton also gets the sizes and strides that Weft
reads from the tensors, worked out beforehand, as is its grid. The kernels are tiny and the batches
short, so that the driver's queue never fills and the time is the host's alone.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
import triton
import triton.language as tl
import turns
from results import WEFT, Comparison

import weft

ROUNDS = 101
LAUNCHES = 200
GOAL = 2.0

Launch = Callable[[], object]
# Weft's launch, Triton's, the tensor that they write, and what it should then hold.
Case = tuple[Launch, Launch, torch.Tensor, torch.Tensor]


@weft.kernel
def weft_add(x: weft.Array, y: weft.Array, out: weft.Array, *, BLOCK: int) -> None:
    assert x.shape == y.shape == out.shape
    for i in weft.tiles(x.shape[0], BLOCK):
        out.store(i, x.load(i, BLOCK) + y.load(i, BLOCK))


@triton.jit
def triton_add(x, y, out, size, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    tl.store(out + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)


@weft.kernel
def weft_matmul(a: weft.Array, b: weft.Array, c: weft.Array, *, TILE: int) -> None:
    M, K = a.shape
    N = b.shape[1]
    assert b.shape[0] == K and c.shape == (M, N)
    for m, n in weft.tiles((M, N), (TILE, TILE)):
        sums = weft.zeros((TILE, TILE), weft.f32)
        for k in range(0, K, TILE):
            sums += a.load((m, k), (TILE, TILE)) @ b.load((k, n), (TILE, TILE))
        c.store((m, n), sums.to(c.dtype))


@triton.jit
def triton_matmul(a, b, c, M, N, K, am, ak, bk, bn, cm, cn, TILE: tl.constexpr):  # noqa: ANN001, ANN201
    steps = tl.arange(0, TILE)
    m = tl.program_id(0) * TILE + steps[:, None]
    n = tl.program_id(1) * TILE + steps[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        k = start + steps
        x = tl.load(a + m * am + k[None, :] * ak, (m < M) & (k[None, :] < K), 0.0)
        y = tl.load(b + k[:, None] * bk + n * bn, (k[:, None] < K) & (n < N), 0.0)
        sums = tl.dot(x, y, sums)
    tl.store(c + m * cm + n * cn, sums.to(tl.float16), (m < M) & (n < N))


def small_integers(*shape: int) -> Any:
    return torch.randint(-3, 4, shape, device="cuda").half()


def add_case() -> Case:
    x, y, out = (small_integers(1024) for _ in range(3))
    return (
        lambda: weft_add(x, y, out, BLOCK=1024),
        lambda: triton_add[(1,)](x, y, out, 1024, BLOCK=1024),
        out,
        x + y,
    )


def matmul_case() -> Case:
    a, b, c = (small_integers(64, 64) for _ in range(3))
    return (
        lambda: weft_matmul(a, b, c, TILE=64),
        lambda: triton_matmul[(1, 1)](a, b, c, 64, 64, 64, 64, 1, 64, 1, 64, 1, TILE=64),
        c,
        a @ b,
    )


def host_seconds(launch: Launch) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES


def compare(name: str, case: Case) -> Comparison:
    *launches, out, expected = case
    for launch in launches:
        out.fill_(torch.nan)
        launch()
        torch.testing.assert_close(out, expected, rtol=0, atol=0)
    with timing.alone():
        rounds = [[host_seconds(launch) for launch in launches] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Comparison("launching", name, {WEFT: ours, "Triton": theirs}, GOAL)


def run() -> Iterator[Comparison]:
    if not turns.claim():
        return
    yield compare("add", add_case())
    yield compare("matmul", matmul_case())


if __name__ == "__main__":
    timing.report(run())
