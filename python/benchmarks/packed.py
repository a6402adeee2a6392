"""Compares products on one packed weight, in groups of 128, with bf16 cuBLAS at each batch size."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
import turns
from results import Comparison

import weft
from weft._weights.in_kernels import dequantize, make_kernel
from weft._weights.integers import make_format

GROUP_SIZE = 128
SHAPES = [(4096, 4096), (4096, 14336), (14336, 4096), (8192, 28672)]
# By bits, and then by M.
GOALS = {4: {1: 2.8, 16: 2.3, 64: 1.5, 256: 0.90, 4096: 0.85}, 8: {1: 1.6, 16: 1.6}}


def random_packed_codes(bits: int, *shape: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Packed bytes, and the signed codes that they hold. Packing on the host would take long."""
    data = torch.randint(256, (math.prod(shape) * bits // 8,), dtype=torch.uint8, device="cuda")
    *experts, k, n = shape
    unscaled = attach_scales(data, torch.ones(*experts, k // GROUP_SIZE, n, device="cuda"))
    codes = torch.empty(shape, device="cuda")
    make_kernel(dequantize, unscaled.encoding, False)(*unscaled.parts.values(), codes)
    return data, codes.to(torch.int8)


def attach_scales(data: torch.Tensor, scales: torch.Tensor) -> weft.PackedWeight:
    *experts, groups, n = scales.shape
    shape = (*experts, groups * GROUP_SIZE, n)
    format = make_format("pack", "auto", 8 * len(data) // math.prod(shape), GROUP_SIZE, shape)
    text = torch.tensor(list(str(format).encode()), dtype=torch.uint8, device="cuda")
    tensors = {"format": text, "codes": data, "scales": scales}
    return weft.PackedWeight.from_tensors(tensors, constant=True)


def scale_codes(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The weight in bf16 with each column contiguous, as in `nn.Linear`."""
    values = codes.unflatten(-2, (-1, GROUP_SIZE)) * scales.float().unsqueeze(-2)
    return values.bfloat16().flatten(-3, -2).mT.contiguous().mT


def random_weight(bits: int, *shape: int) -> tuple[weft.PackedWeight, torch.Tensor]:
    """A packed weight, and its values."""
    *experts, k, n = shape
    data, codes = random_packed_codes(bits, *shape)
    scales = timing.normal(*experts, k // GROUP_SIZE, n) / (1 << (bits - 1))
    return attach_scales(data, scales), scale_codes(codes, scales)


def clone(weight: weft.PackedWeight) -> weft.PackedWeight:
    tensors = {name: tensor.clone() for name, tensor in weight.tensors().items()}
    torch.cuda.synchronize()
    return weft.PackedWeight.from_tensors(tensors, constant=True)


def count_bytes(weight: weft.PackedWeight) -> int:
    return sum(part.nbytes for name, part in weight.tensors().items() if name != "format")


def bound_product(x: torch.Tensor, dense: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The exact product, and the error that `tile.mma` and one rounding to bf16 allow."""
    x, dense = x.double(), dense.double()
    exact = x @ dense
    return exact, 2 * x.shape[1] * 2**-24 * (x.abs() @ dense.abs()) + 2**-8 * exact.abs()


def _make_operands(m: int, weight: weft.PackedWeight, dense: torch.Tensor) -> tuple[Any, ...]:
    return timing.normal(m, weight.shape[0]), clone(weight), dense.clone()


def _checker(x: torch.Tensor, _: object, dense: torch.Tensor) -> Callable[[torch.Tensor], None]:
    return timing.within(*bound_product(x, dense))


def run() -> Iterator[Comparison]:
    contenders: dict[str, timing.Contender] = {
        "Weft": lambda x, weight, dense: weft.ops.matmul(x, weight),
        "bf16 cuBLAS": lambda x, weight, dense: x @ dense,
    }
    for bits, goals in GOALS.items():
        for k, n in turns.share(SHAPES):
            weight, dense = random_weight(bits, k, n)
            size = count_bytes(weight)
            for m, goal in goals.items():
                make_operands = functools.partial(_make_operands, m, weight, dense)
                seconds = timing.measure(contenders, make_operands, _checker, size + 2 * m * k)
                group = f"int{bits} matmul, M = {m}"
                yield Comparison(group, f"{k}x{n}", seconds, goal, {"flops": 2 * m * k * n})


if __name__ == "__main__":
    timing.report(run())
