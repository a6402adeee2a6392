"""Compares softmax and rms_norm with torch.compile. It needs an NVIDIA GPU."""

from collections.abc import Callable, Iterator

import timing
import torch
import turns
from results import WEFT, Comparison

import weft

ROWS, COLUMNS = 16384, 4096
EPS = 1e-6
GOAL = 0.95


def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, -1)


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


def compare(
    name: str, ours: timing.Contender, eager: timing.Contender, dtype: torch.dtype
) -> Comparison:
    def make_operands() -> timing.Operands:
        x = timing.normal(ROWS, COLUMNS, dtype=dtype)
        return (x,) if eager is softmax else (x, timing.normal(COLUMNS, dtype=dtype))

    def checker(*operands: torch.Tensor) -> Callable[[torch.Tensor], None]:
        exact = eager(*(operand.double() for operand in operands))
        # Two roundings to the result's type, and f32's error in a sum and an exponential.
        return timing.within(exact, (torch.finfo(dtype).eps + 1e-5) * exact.abs())

    compiled = torch.compile(eager, fullgraph=True, dynamic=False)
    contenders = {WEFT: ours, "torch.compile": compiled, "eager": eager}
    size = ROWS * COLUMNS * dtype.itemsize
    seconds = timing.measure(contenders, make_operands, checker, size)
    return Comparison(name, f"{dtype} {ROWS}x{COLUMNS}", seconds, GOAL, {"bytes": 2 * size})


def run() -> Iterator[Comparison]:
    for dtype in turns.share((torch.bfloat16, torch.float32)):
        yield compare("softmax", weft.ops.softmax, softmax, dtype)
        yield compare("rms_norm", weft.ops.rms_norm, rms_norm, dtype)


if __name__ == "__main__":
    timing.report(run())
