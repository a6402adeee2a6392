"""Compares products on experts, in int4 and bf16, with bf16 `torch._grouped_mm`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
import turns
from packed import bound_product, clone, count_bytes, random_weight
from results import Comparison

import weft

# From experts, K and N to a small and a large count of rows.
CASES = {(8, 4096, 14336): (64, 4096), (128, 2048, 1536): (256, 8192)}
INT4_GOALS = {"few rows": 2.3, "many rows": 0.85}
BF16_GOAL = 0.90


def _make_operands(rows: int, weight: Any, dense: torch.Tensor) -> tuple[Any, ...]:
    """Each row goes to an expert at random."""
    experts, k, _ = dense.shape
    chosen = torch.randint(experts, (rows,), device="cuda")
    ends = torch.bincount(chosen, minlength=experts).cumsum(0).int()
    dense = dense.clone()
    return timing.normal(rows, k), ends, dense if weight is None else clone(weight), dense


def _checker(x: Any, ends: Any, _: object, dense: Any) -> Callable[[torch.Tensor], None]:
    spans = enumerate(itertools.pairwise([0, *ends.tolist()]))
    parts = [bound_product(x[start:end], dense[expert]) for expert, (start, end) in spans]
    exact, bound = (torch.cat(column) for column in zip(*parts, strict=True))
    return timing.within(exact, bound)


def _measure(rows: int, weight: weft.PackedWeight | None, dense: torch.Tensor) -> dict[str, float]:
    contenders: dict[str, timing.Contender] = {
        "Weft": lambda x, ends, weight, dense: weft.ops.grouped_matmul(x, weight, ends),
        "bf16 torch._grouped_mm": lambda x, ends, weight, dense: torch._grouped_mm(x, dense, ends),
    }
    make_operands = functools.partial(_make_operands, rows, weight, dense)
    size = dense.nbytes if weight is None else count_bytes(weight)
    return timing.measure(contenders, make_operands, _checker, size)


def run() -> Iterator[Comparison]:
    for (experts, k, n), row_counts in turns.share(CASES.items()):
        weight, dense = random_weight(4, experts, k, n)
        for rows, (size, goal) in zip(row_counts, INT4_GOALS.items(), strict=True):
            case, work = f"{rows} rows, {experts} of {k}x{n}", {"flops": 2.0 * rows * k * n}
            yield Comparison(
                f"int4 experts, {size}", case, _measure(rows, weight, dense), goal, work
            )
            yield Comparison("bf16 experts", case, _measure(rows, None, dense), BF16_GOAL, work)


if __name__ == "__main__":
    timing.report(run())
