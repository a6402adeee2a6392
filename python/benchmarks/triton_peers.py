"""Triton's contenders. They load and store by TMA, and are tuned for each problem."""

# ruff: noqa: ANN001, ANN201

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import timing
import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor


class Config(NamedTuple):
    rows: int
    columns: int
    warps: int
    stages: int


MATMUL_CONFIGS = [
    Config(128, 256, 8, 3),
    Config(128, 256, 8, 4),
    Config(128, 128, 4, 4),
    Config(128, 128, 8, 6),
    Config(64, 128, 4, 6),
    Config(128, 64, 4, 6),
]
ATTENTION_CONFIGS = [
    Config(128, 128, 8, 3),
    Config(128, 128, 8, 2),
    Config(128, 64, 8, 3),
    Config(128, 64, 4, 3),
    Config(64, 64, 4, 3),
]
# One row of a tile of either operand, which is what TMA's widest swizzle takes.
MATMUL_DEPTH_BYTES = 128

_fastest: dict[Hashable, Config] = {}


def _launch_fastest(
    key: Hashable, configs: Sequence[Config], launch: Callable[[Config], None]
) -> None:
    def milliseconds(config: Config) -> float:
        try:
            launch(config)
            with timing.alone():
                return triton.testing.do_bench(lambda: launch(config), 5, 20, return_mode="median")
        except OutOfResources:
            return math.inf

    if key not in _fastest:
        _fastest[key] = min(configs, key=milliseconds)
    launch(_fastest[key])


@triton.jit
def place_tile(tile, down, across):
    """Tiles go down bands of eight rows, so that those in flight share operands in L2."""
    first = tile // (8 * across) * 8
    height = tl.minimum(down - first, 8)
    within = tile % (8 * across)
    return first + within % height, within // height


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BLOCKS: tl.constexpr, SUMS: tl.constexpr):
    BM: tl.constexpr = a.block_shape[0]
    BN: tl.constexpr = b.block_shape[0]
    BK: tl.constexpr = a.block_shape[1]
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    # With a counter of its own, the epilogue doesn't hold back the next tile's loads.
    finished = tl.program_id(0) - BLOCKS
    for tile in tl.range(tl.program_id(0), down * across, BLOCKS, flatten=True):
        m, n = place_tile(tile, down, across)
        sums = tl.zeros((BM, BN), SUMS)
        for step in range(tl.cdiv(K, BK)):
            left, right = a.load([m * BM, step * BK]), b.load([n * BN, step * BK])
            sums = tl.dot(left, right.T, sums, out_dtype=SUMS)
        finished += BLOCKS
        row, column = place_tile(finished, down, across)
        # Storing by halves leaves shared memory for one more stage.
        first, second = tl.split(tl.permute(tl.reshape(sums, (BM, 2, BN // 2)), (0, 2, 1)))
        c.store([row * BM, column * BN], first.to(c.dtype))
        c.store([row * BM, column * BN + BN // 2], second.to(c.dtype))


@functools.cache
def _count_multiprocessors() -> int:
    return torch.cuda.get_device_properties().multi_processor_count


def matmul(a: torch.Tensor, b: torch.Tensor, out_dtype: torch.dtype) -> torch.Tensor:
    """Persistent. `b` is stored by columns."""
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty((M, N), dtype=out_dtype)
    depth, blocks = MATMUL_DEPTH_BYTES // a.itemsize, _count_multiprocessors()

    def launch(config: Config) -> None:
        tiles = triton.cdiv(M, config.rows) * triton.cdiv(N, config.columns)
        matmul_kernel[(min(tiles, blocks),)](
            TensorDescriptor.from_tensor(a, [config.rows, depth]),
            TensorDescriptor.from_tensor(b.T, [config.columns, depth]),
            TensorDescriptor.from_tensor(c, [config.rows, config.columns // 2]),
            *(M, N, K, blocks, tl.float32 if out_dtype.is_floating_point else tl.int32),
            num_warps=config.warps,
            num_stages=config.stages,
        )

    _launch_fastest((M, N, K, a.dtype), MATMUL_CONFIGS, launch)
    return c


@triton.jit
def absorb(state, queries, k, v, head, m, start, stop, factor, MASKED: tl.constexpr):
    BM: tl.constexpr = queries.shape[0]
    BN: tl.constexpr = k.block_shape[0]
    top, total, sums = state
    for n in tl.range(start, stop, BN):
        scores = tl.dot(queries, k.load([head + n, 0]).T)
        if MASKED:
            seen = n + tl.arange(0, BN)[None, :] <= m + tl.arange(0, BM)[:, None]
            scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1) * factor)
        weights = tl.exp2(scores * factor - higher[:, None])
        decay = tl.exp2(top - higher)
        total = total * decay + tl.sum(weights, 1)
        sums = tl.dot(weights.to(v.dtype), v.load([head + n, 0]), sums * decay[:, None])
        top = higher
    return top, total, sums


@triton.jit
def attention_kernel(q, k, v, out, length, factor, CAUSAL: tl.constexpr):
    BM: tl.constexpr = q.block_shape[0]
    D: tl.constexpr = q.block_shape[1]
    head = tl.program_id(1) * length
    # The longest rows start first.
    m = length - BM - tl.program_id(0) * BM
    queries = q.load([head + m, 0])
    lowest = tl.full((BM,), -float("inf"), tl.float32)
    state = lowest, tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    if CAUSAL:
        state = absorb(state, queries, k, v, head, m, 0, m, factor, False)
        state = absorb(state, queries, k, v, head, m, m, m + BM, factor, True)
    else:
        state = absorb(state, queries, k, v, head, m, 0, length, factor, False)
    out.store([head + m, 0], (state[2] / state[1][:, None]).to(out.dtype))


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    """For dense operands of one shape, whose length is a multiple of every tile's."""
    batch, heads, length, size = q.shape
    out = torch.empty_like(q)

    def launch(config: Config) -> None:
        parts = [(q, config.rows), (k, config.columns), (v, config.columns), (out, config.rows)]
        attention_kernel[(length // config.rows, batch * heads)](
            *(TensorDescriptor.from_tensor(x.view(-1, size), [rows, size]) for x, rows in parts),
            *(length, size**-0.5 * math.log2(math.e), causal),
            num_warps=config.warps,
            num_stages=config.stages,
        )

    _launch_fastest((q.shape, q.dtype, causal), ATTENTION_CONFIGS, launch)
    return out
