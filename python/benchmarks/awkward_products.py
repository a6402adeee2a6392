"""Compares `matmul` with cuBLAS on products that a plain tile suits badly."""

import functools
from collections.abc import Callable, Iterator

import matmul
import timing
import torch
import turns
from results import WEFT, Comparison

import weft

GOAL = 0.9


def _transposed(m: int, k: int, n: int) -> timing.Operands:
    """As in a weight's gradient, K is the slow axis of both operands."""
    return timing.normal(k, m).T, timing.normal(k, n)


def _as_linear(dtype: torch.dtype, m: int, k: int, n: int) -> timing.Operands:
    return matmul.make_operands(dtype, m, n, k)


CASES: dict[str, tuple[Callable[..., timing.Operands], tuple[int, int, int]]] = {
    "f32": (functools.partial(_as_linear, torch.float32), (4096, 4096, 4096)),
    "bf16 with a long K": (_transposed, (512, 65536, 512)),
    "bf16 with odd rows": (functools.partial(_as_linear, torch.bfloat16), (4096, 4095, 4096)),
}


def run() -> Iterator[Comparison]:
    for name, (make, (m, k, n)) in turns.share(CASES.items()):
        dtype = make(1, 1, 1)[0].dtype
        kind = matmul.Kind(dtype, dtype, "cuBLAS", torch.matmul, GOAL, ())
        seconds = timing.measure(
            {WEFT: weft.ops.matmul, kind.baseline: kind.run_baseline},
            functools.partial(make, m, k, n),
            functools.partial(matmul.checker, kind),
            (m + n) * k * dtype.itemsize,
        )
        yield Comparison(name, f"{m}x{k}x{n}", seconds, GOAL, {"flops": 2.0 * m * k * n})


if __name__ == "__main__":
    timing.report(run())
