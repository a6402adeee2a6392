"""Compares `weft.ops.fma` on strided operands with PyTorch's `addcmul` on dense ones, in f16.

The measure is bandwidth. A scalar or a broadcast row is not read in full, so there the dense time
is scaled down to the bytes that the case really moves. It needs an NVIDIA GPU.
"""

from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
import turns
from results import Comparison

import weft

SIDE = 8192
ARRAY_BYTES = 2 * SIDE * SIDE
DENSE = "dense addcmul"


def normal(*shape: int) -> torch.Tensor:
    return timing.normal(*shape, dtype=torch.float16)


# How `b` is made, and the number of whole arrays that a call reads.
CASES: dict[str, tuple[Callable[[], torch.Tensor], int]] = {
    "dense": (lambda: normal(SIDE, SIDE), 3),
    "scalar": (lambda: normal(1)[0], 2),
    "row broadcast": (lambda: normal(SIDE), 2),
    "transposed": (lambda: normal(SIDE, SIDE).T, 3),
    "offset by one": (lambda: normal(SIDE * SIDE + 1)[1:].view(SIDE, SIDE), 3),
}


def check(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, _: Any) -> Callable[[Any], None]:
    """One rounding to f16, perhaps after one to f32."""
    exact = a.double() * b.double() + c.double()
    return timing.within(exact, (2**-11 + 2**-23) * exact.abs() + 2**-25)


def compare(case: str) -> Comparison:
    make_b, arrays_read = CASES[case]

    def make_operands() -> timing.Operands:
        b = make_b()
        dense = b.expand(SIDE, SIDE).clone(memory_format=torch.contiguous_format)
        return normal(SIDE, SIDE), b, normal(SIDE, SIDE), dense

    seconds = timing.measure(
        {
            "Weft": lambda a, b, c, _: weft.ops.fma(a, b, c),
            DENSE: lambda a, _, c, dense: torch.addcmul(c, a, dense),
            "addcmul": lambda a, b, c, _: torch.addcmul(c, a, b),
        },
        make_operands,
        check,
        arrays_read * ARRAY_BYTES,
    )
    seconds[DENSE] *= (arrays_read + 1) / 4
    work = {"bytes": float((arrays_read + 1) * ARRAY_BYTES)}
    return Comparison("fma on strided operands", case, seconds, goal=0.92, work=work)


def run() -> Iterator[Comparison]:
    return map(compare, turns.share(CASES))


if __name__ == "__main__":
    timing.report(run())
