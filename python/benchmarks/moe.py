"""Compares `weft.ops.moe` with the same layer built from bf16 `torch._grouped_mm`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import contest
import timing
import torch
import turns
from packed import clone, count_bytes, random_weight
from results import WEFT, Comparison
from weight_formats import random_mxfp4

import weft

# E, K, H and top_k, much as in Mixtral, Qwen3 and gpt-oss.
LAYERS = [(8, 4096, 14336, 2), (128, 2048, 768, 8), (32, 2944, 2944, 4)]
# By the count of rows.
GOALS = {16: 2.5, 4096: 1.0}
# On the RMS error. The baseline rounds to bf16 four times.
TOLERANCE = 2**-6


def layer_in_torch(x: Any, ids: Any, factors: Any, gate_up: Any, down: Any) -> torch.Tensor:
    experts, order = ids.flatten().sort()
    ends = torch.searchsorted(experts, torch.arange(len(down), device=x.device), right=True).int()
    gate, up = torch._grouped_mm(x[order // ids.shape[1]], gate_up, ends).chunk(2, 1)
    results = torch._grouped_mm(torch.nn.functional.silu(gate) * up, down, ends)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (results[places.view(ids.shape)] * factors[..., None]).sum(1).to(x.dtype)


def _checker(x: Any, ids: Any, factors: Any, _: object, dense: Any) -> Callable[[Any], None]:
    exact = torch.zeros(x.shape, device=x.device)
    for expert, (gate_up, down) in enumerate(zip(*dense, strict=True)):
        rows, choices = torch.where(ids == expert)
        gate, up = (x[rows].float() @ gate_up.float()).chunk(2, 1)
        own = (torch.nn.functional.silu(gate) * up) @ down.float()
        exact.index_add_(0, rows, own * factors[rows, choices, None])
    return functools.partial(contest.check, exact=exact, tolerance=TOLERANCE)


def _measure(rows: int, top_k: int, packed: Any, dense: Any) -> dict[str, float]:
    experts, k, _ = dense[0].shape
    torch.compiler.reset()
    baseline = contest.compiled(layer_in_torch)
    contenders: dict[str, timing.Contender] = {
        WEFT: lambda x, ids, factors, packed, dense: weft.ops.moe(x, *packed, ids, factors),
        "bf16 torch._grouped_mm": lambda x, ids, factors, _, dense: baseline(
            x, ids, factors, *dense
        ),
    }

    def make_operands() -> timing.Operands:
        scores, ids = torch.randn(rows, experts, device="cuda").topk(top_k)
        copies = [clone(weight) for weight in packed], [weight.clone() for weight in dense]
        return timing.normal(rows, k) * k**-0.5, ids, scores.softmax(1), *copies

    share = 1 - (1 - top_k / experts) ** rows
    return timing.measure(
        contenders, make_operands, _checker, share * sum(map(count_bytes, packed))
    )


def run() -> Iterator[Comparison]:
    torch.manual_seed(0)
    for name, make in (("int4", functools.partial(random_weight, 4)), ("MXFP4", random_mxfp4)):
        for experts, k, h, top_k in turns.share(LAYERS):
            weights = make(experts, k, 2 * h)[:2], make(experts, h, k)[:2]
            for rows, goal in GOALS.items():
                seconds = _measure(rows, top_k, *zip(*weights, strict=True))
                case, work = f"{top_k} of {experts}, {k}x{h}", {"flops": 6.0 * rows * top_k * k * h}
                yield Comparison(f"{name} moe, {rows} rows", case, seconds, goal, work)


if __name__ == "__main__":
    timing.report(run())
