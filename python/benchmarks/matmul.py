"""Compares matmul with cuBLAS, through PyTorch, and with Triton. It needs a Hopper GPU."""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import timing
import torch
import triton_peers
import turns
from results import WEFT, Comparison

import weft

# M, N and K.
Size = tuple[int, ...]
SIZES = [
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (4096, 14336, 4096),
    (4096, 4096, 14336),
    (128, 8192, 8192),
    (8192, 8192, 512),
    (3000, 5000, 2056),
]


@functools.cache
def _unit_scale() -> torch.Tensor:
    return torch.ones((), device="cuda")


def scaled_mm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch._scaled_mm(a, b, _unit_scale(), _unit_scale(), out_dtype=torch.bfloat16)


class Kind(NamedTuple):
    operands: torch.dtype
    result: torch.dtype
    baseline: str
    run_baseline: timing.Contender
    goal: float
    sizes: Sequence[Size]


LARGE = [(8192, 8192, 8192)]
KINDS = {
    "bf16": Kind(torch.bfloat16, torch.bfloat16, "cuBLAS", torch.matmul, 0.98, SIZES),
    "f16": Kind(torch.float16, torch.float16, "cuBLAS", torch.matmul, 0.98, SIZES),
    "fp8": Kind(torch.float8_e4m3fn, torch.bfloat16, "torch._scaled_mm", scaled_mm, 0.9, LARGE),
    "int8": Kind(torch.int8, torch.int32, "torch._int_mm", torch._int_mm, 0.9, LARGE),
}


def make_operands(dtype: torch.dtype, m: int, n: int, k: int) -> timing.Operands:
    """B is stored by columns, as a linear layer's weight is, and as cuBLAS needs for 8 bits."""
    if dtype is torch.int8:
        a, b = (torch.randint(-128, 128, (rows, k), device="cuda", dtype=dtype) for rows in (m, n))
    else:
        a, b = (timing.normal(rows, k, dtype=dtype) for rows in (m, n))
    return a, b.T


def checker(kind: Kind, a: torch.Tensor, b: torch.Tensor) -> Callable[[torch.Tensor], None]:
    exact = a.double() @ b.double()
    if not kind.result.is_floating_point:
        return timing.within(exact, 0)
    # The bound of `tile.mma`, and one rounding of the result.
    relative = 2 * a.shape[1] * 2**-24 + (2**-11 if a.itemsize == 1 else 0)
    bound = relative * (a.double().abs() @ b.double().abs())
    return timing.within(exact, bound + torch.finfo(kind.result).eps / 2 * exact.abs())


def compare(name: str, size: Size, with_triton: bool) -> Comparison:
    kind, (m, n, k) = KINDS[name], size
    contenders = {
        WEFT: functools.partial(weft.ops.matmul, out_dtype=kind.result),
        kind.baseline: kind.run_baseline,
    }
    if with_triton:
        contenders["Triton"] = functools.partial(triton_peers.matmul, out_dtype=kind.result)
    seconds = timing.measure(
        contenders,
        functools.partial(make_operands, kind.operands, *size),
        functools.partial(checker, kind),
        (m + n) * k * kind.operands.itemsize,
    )
    work = {"flops": 2 * m * n * k}
    return Comparison(f"{name} matmul", f"{m}x{n}x{k}", seconds, kind.goal, work)


def run(
    names: Sequence[str] = tuple(KINDS), sizes: Sequence[Size] = (), with_triton: bool = True
) -> Iterator[Comparison]:
    for name in names:
        for size in turns.share(sizes or KINDS[name].sizes):
            yield compare(name, size, with_triton)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", metavar="MxNxK")
    parser.add_argument("--types", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--no-triton", action="store_true", help="save the time of tuning Triton")
    options = parser.parse_args()
    sizes = [tuple(map(int, size.split("x"))) for size in options.sizes]
    timing.report(run(options.types, sizes, not options.no_triton))


if __name__ == "__main__":
    main()
