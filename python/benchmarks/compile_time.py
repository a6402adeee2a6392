"""Compares the time from Python source to PTX for sm_90a with Triton's. It needs no GPU.

The processes are warm, but nothing is cached. Neither side's time includes `ptxas`. Each builds
one variant, for dense, aligned bf16 operands, with the same tile sizes.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import triton
import triton.language as tl
import triton_peers
import turns
from results import WEFT, Comparison, group_cases
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend

import weft
from weft._weights.in_kernels import make_kernel
from weft.ops import _matmul_kernels
from weft.ops._attention import prefill
from weft.ops._attention.launch import find_kernel
from weft.ops._attention.tiles import Features, choose_tiling

ROUNDS = 5
GOAL = 2.0
TARGET = "sm_90a"


def weft_seconds(kernel: weft.Kernel, operator: Any, *args: object, **kwargs: object) -> float:
    """`kernel` is the one behind `operator`, which must forget its translations."""
    kernel._specializations.clear()
    with mock.patch.dict(os.environ, WEFT_CACHE_DIR=""):
        start = time.perf_counter()
        compiled = weft.compile(operator, *args, **kwargs)
        ptx = compiled.ptx(TARGET, variant="fastest")
        seconds = time.perf_counter() - start
    assert "wgmma" in ptx
    return seconds


def triton_seconds(
    kernel: Any, types: list[str], constants: dict[str, object], config: triton_peers.Config
) -> float:
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    options = {"num_warps": config.warps, "num_stages": config.stages}
    ends = []
    assemble = CUDABackend.make_cubin

    def note_time_and_assemble(*args: Any) -> Any:
        ends.append(time.perf_counter())
        return assemble(*args)

    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, TRITON_CACHE_DIR=cache),
        mock.patch.object(CUDABackend, "make_cubin", note_time_and_assemble),
    ):
        start = time.perf_counter()
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options)
    assert "wgmma" in compiled.asm["ptx"]
    return ends[0] - start


def descriptors(*shapes: tuple[int, int]) -> list[str]:
    return [f"tensordesc<bf16[{rows},{columns}]>" for rows, columns in shapes]


def compare(name: str, ours: Callable[[], float], theirs: Callable[[], float]) -> Comparison:
    with turns.alone():
        _, *rounds = [(ours(), theirs()) for _ in range(ROUNDS + 1)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    seconds = dict(zip((WEFT, "Triton"), medians, strict=True))
    return Comparison(f"compiling {name}", f"to PTX for {TARGET}", seconds, GOAL)


def compare_matmul() -> Comparison:
    matrix, config = weft.ArrayType(weft.bf16, 2), triton_peers.Config(128, 256, 8, 4)
    types = [*descriptors((128, 64), (256, 64), (128, 128)), "i32", "i32", "i32"]
    kernel = make_kernel(_matmul_kernels.matmul, None, False)
    constants = {"BLOCKS": 132, "SUMS": tl.float32}
    return compare(
        "matmul",
        lambda: weft_seconds(kernel, weft.ops.matmul, matrix, matrix),
        lambda: triton_seconds(triton_peers.matmul_kernel, types, constants, config),
    )


def compare_attention() -> Comparison:
    heads = weft.ArrayType(weft.bf16, 4)
    tile = choose_tiling(TARGET, weft.bf16, 128, 128, Features()).prefill[-1]
    kernel = find_kernel(prefill.attention, weft.bf16, None)
    arguments = (heads, heads, heads, None, None, None, weft.f32, *[None] * 4, heads)
    options = {"causal": True, "positive_scale": True, "tile": tile}
    config = triton_peers.Config(tile.queries, tile.keys, 8, 2)
    rows = (tile.queries, tile.keys, tile.keys, tile.queries)
    types = [*descriptors(*((count, 128) for count in rows)), "i32", "fp32"]
    return compare(
        "attention",
        lambda: weft_seconds(kernel, kernel, *arguments, **options),
        lambda: triton_seconds(triton_peers.attention_kernel, types, {"CAUSAL": True}, config),
    )


def run() -> Iterator[Comparison]:
    if not turns.claim():
        return
    yield compare_matmul()
    yield compare_attention()


if __name__ == "__main__":
    comparisons = list(run())
    print(*comparisons, "", *group_cases(comparisons), sep="\n")
