"""Compares int4 and MXFP4 experts with the faster of Humming's two ways to find their rows.

Four cases have even routing. Six more, with skewed routing, are drawn from `--seed`.
"""

import argparse
import functools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import contest
import timing
import torch
import turns
from grouped import CASES
from humming_peers import CONFIGS, EXPERT_METHODS, IS_INSTALLED, bind_experts, make_layer
from packed import GROUP_SIZE, attach_scales, clone, count_bytes, random_packed_codes, scale_codes
from results import WEFT, Comparison
from weight_formats import TOLERANCE, random_mxfp4

import weft
from weft._weights.in_kernels import make_kernel
from weft.ops import _matmul_kernels
from weft.ops._matmul_method import choose_method

GOAL = 1.0
SKEWED_CASES = 6


class Case(NamedTuple):
    experts: int
    k: int
    n: int
    rows: int
    # The expert of rank r gets a share in proportion to r ** -skew.
    skew: float = 0


def list_cases(seed: int) -> list[Case]:
    cases = [Case(*shape, rows) for shape, counts in CASES.items() for rows in counts]
    draw = random.Random(seed)
    for _ in range(SKEWED_CASES):
        experts = draw.choice([16, 32, 64, 128, 256])
        k, n = 128 * draw.randint(16, 40), 128 * draw.randint(6, 6 + 1024 // experts)
        rows = round(math.exp(draw.uniform(math.log(64), math.log(16384))))
        cases.append(Case(experts, k, n, rows, round(draw.uniform(0.5, 1.2), 2)))
    return cases


def _random_int4(experts: int, k: int, n: int) -> tuple[Any, Any, dict[str, Any]]:
    data, codes = random_packed_codes(4, experts, k, n)
    scales = timing.normal(experts, k // GROUP_SIZE, n) / 8
    parts = {"codes": (codes + 8).view(torch.uint8), "scales": scales}
    return attach_scales(data, scales), scale_codes(codes, scales), parts


def _with_tile(tile: Any, x: Any, ends: Any, weight: Any, _: object) -> torch.Tensor:
    out = x.new_empty(len(x), weight.shape[-1])
    kernel = make_kernel(_matmul_kernels.grouped_matmul, weight.encoding, False)
    kernel(x, *weight.parts.values(), None, None, ends, None, out, tile=tile)
    return out


def _measure(format: str, case: Case, with_tiles: bool) -> dict[str, float]:
    weight, dense, parts = (_random_int4 if format == "int4" else random_mxfp4)(*case[:3])
    shares = (1.0 + torch.randperm(case.experts, device="cuda")) ** -case.skew
    counts = torch.bincount(torch.multinomial(shares, case.rows, True), minlength=case.experts)
    ends = counts.cumsum(0).int()

    def make_operands() -> timing.Operands:
        layer = make_layer(format, **parts)
        peers = {method: bind_experts(layer, ends, method) for method in EXPERT_METHODS}
        return timing.normal(case.rows, case.k), ends, clone(weight), peers

    def checker(x: torch.Tensor, *_: object) -> Callable[[Any], None]:
        pairs = zip(x.split(counts.tolist()), dense, strict=True)
        exact = torch.cat([rows.float() @ values.float() for rows, values in pairs])
        return functools.partial(contest.check, exact=exact, tolerance=TOLERANCE)

    contenders: dict[str, timing.Contender] = {
        WEFT: lambda x, ends, weight, _: weft.ops.grouped_matmul(x, weight, ends),
        **{m: lambda x, ends, weight, peers, m=m: peers[m](x) for m in EXPERT_METHODS},
    }
    method = choose_method(weight, weft.bf16, None, "sm_90a", is_grouped=True)
    for tile in method.chooser.tiles if with_tiles else ():
        contenders["x".join(map(str, tile[:3]))] = functools.partial(_with_tile, tile)
    size = count_bytes(weight) * float((counts > 0).float().mean())
    seconds = timing.measure(contenders, make_operands, checker, size)
    return {WEFT: seconds[WEFT], "Humming": min(map(seconds.pop, EXPERT_METHODS))} | seconds


def run(seed: int = 0, with_tiles: bool = False) -> Iterator[Comparison]:
    torch.manual_seed(seed)
    for format in CONFIGS if IS_INSTALLED else ():
        for case in turns.share(list_cases(seed)):
            text = f"{case.rows} rows, {case.experts} of {case.k}x{case.n}, skew {case.skew}"
            seconds, work = (
                _measure(format, case, with_tiles),
                {"flops": 2.0 * math.prod(case[1:4])},
            )
            yield Comparison(f"{format} experts", text, seconds, GOAL, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="choose a new one after tuning")
    parser.add_argument("--tiles", action="store_true", help="also time each of Weft's tiles")
    options = parser.parse_args()
    timing.report(run(options.seed, options.tiles))
