"""Compares products on checkpoints' formats, and on 8-bit activations, with PyTorch's."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import contest
import numpy as np
import timing
import torch
import turns
from packed import SHAPES, clone, count_bytes, random_weight
from results import WEFT, Comparison

import weft

FP8, LARGEST_FP8, BLOCK = torch.float8_e4m3fn, 448, 128
ONE_ROW_GOAL, FP8_ROWS_GOAL, BLOCK_FP8_GOAL = 2.5, 1.3, 0.95
MANY_ROWS = 4096
# On the RMS error, relative to the result's RMS.
TOLERANCE = 2**-7


def random_codes(bound: int, *shape: int) -> torch.Tensor:
    return torch.randint(bound, shape, dtype=torch.uint8, device="cuda")


def random_mxfp4(*shape: int) -> tuple[weft.PackedWeight, torch.Tensor, dict[str, torch.Tensor]]:
    """A packed weight, its values in bf16 with each column contiguous, and its parts' bits."""
    *experts, k, n = shape
    parts = {
        "codes": random_codes(16, *shape),
        "scales": 118 + random_codes(3, *experts, k // 32, n),
    }
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.bfloat16, device="cuda")
    scales = torch.exp2(parts["scales"] - 127.0).bfloat16().repeat_interleave(32, -2)
    # In pieces, since indices take many times the memory of the values.
    dense = torch.cat([torch.cat([sizes, -sizes])[x.int()] for x in parts["codes"].chunk(8)])
    dense *= scales
    return weft.encode("mxfp4", **parts), dense.mT.contiguous().mT, parts


def random_q4_k(k: int, n: int) -> tuple[weft.PackedWeight, torch.Tensor]:
    # Only this format needs the package.
    import gguf

    random = np.random.default_rng(0)
    blocks = random.integers(0, 256, (n, k // 256, 144), np.uint8)
    # The two units. The minima's is larger, so that the values lie about zero.
    blocks[..., :4] = np.float16([2**-13, 2**-10]).view(np.uint8)
    blocks = blocks.reshape(n, -1)
    values = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_K)
    dense = torch.from_numpy(values).to("cuda", torch.bfloat16).T
    return weft.from_gguf(blocks, type="Q4_K").to(dense), dense


def round_rows(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """As `activations=weft.f8e4m3` does: the codes, and a column of scales."""
    scales = x.float().abs().amax(1, keepdim=True) / LARGEST_FP8
    return (x / scales).clamp(-LARGEST_FP8, LARGEST_FP8).to(FP8), scales


def _make_input(m: int, k: int) -> torch.Tensor:
    """Rounding to fp8 changes nothing in it, so every contender has the same result."""
    codes, _ = round_rows(timing.normal(m, k))
    return codes.bfloat16() / 128


def _checker(x: torch.Tensor, _: object, dense: Any, *rest: object) -> Callable[[Any], None]:
    return functools.partial(contest.check, exact=x.float() @ dense.float(), tolerance=TOLERANCE)


def _against_cublas(
    m: int, weight: Any, dense: Any, activations: object = None
) -> dict[str, float]:
    contenders: dict[str, timing.Contender] = {
        WEFT: lambda x, weight, dense: weft.ops.matmul(x, weight, activations=activations),
        "bf16 cuBLAS": lambda x, weight, dense: x @ dense,
    }

    def make_operands() -> timing.Operands:
        return _make_input(m, len(dense)), clone(weight), dense.clone()

    size = count_bytes(weight) + 2 * m * len(dense)
    return timing.measure(contenders, make_operands, _checker, size)


def _against_scaled_mm(k: int, n: int) -> dict[str, float]:
    """Weft's time includes rounding the rows. The baseline is given them rounded."""
    codes = (64 * timing.normal(n, k)).clamp(-LARGEST_FP8, LARGEST_FP8).to(FP8)
    scales = (1 + torch.rand(n // BLOCK, k // BLOCK, device="cuda")) / 4096
    dense = (codes.float() * scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)).T
    weight = weft.encode("fp8_block", codes=codes.T, scales=scales.T)

    def make_operands() -> timing.Operands:
        x = _make_input(MANY_ROWS, k)
        rounded, by_row = round_rows(x)
        by_block = by_row.T.repeat(k // BLOCK, 1).T
        return x, clone(weight), dense, (rounded, codes.clone().T, by_block, scales.T)

    contenders: dict[str, timing.Contender] = {
        WEFT: lambda x, weight, *_: weft.ops.matmul(x, weight, activations=weft.f8e4m3),
        "torch._scaled_mm": lambda *given: torch._scaled_mm(*given[-1], out_dtype=torch.bfloat16),
    }
    return timing.measure(contenders, make_operands, _checker, k * (n + MANY_ROWS))


def run() -> Iterator[Comparison]:
    torch.manual_seed(0)
    for k, n in turns.share(SHAPES):
        case, work = f"{k}x{n}", {"flops": 2.0 * MANY_ROWS * k * n}
        for name, make in (("Q4_K", random_q4_k), ("MXFP4", random_mxfp4)):
            weight, dense = make(k, n)[:2]
            seconds, size = _against_cublas(1, weight, dense), {"bytes": float(count_bytes(weight))}
            yield Comparison(f"{name} matmul, M = 1", case, seconds, ONE_ROW_GOAL, size)
        seconds = _against_cublas(MANY_ROWS, *random_weight(4, k, n), weft.f8e4m3)
        yield Comparison(f"int4 by fp8 rows, M = {MANY_ROWS}", case, seconds, FP8_ROWS_GOAL, work)
        seconds = _against_scaled_mm(k, n)
        yield Comparison(f"block fp8, M = {MANY_ROWS}", case, seconds, BLOCK_FP8_GOAL, work)


if __name__ == "__main__":
    timing.report(run())
