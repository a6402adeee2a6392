"""Compares `matmul` with bf16 cuBLAS at shapes of language models, drawn from a seed.

A hidden size goes from 2,048 to 8,192 and a feed-forward size from 8,192 to 29,568, in multiples of
128. K and N are those two in either order, or the hidden size twice. M is log-uniform.
"""

import argparse
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import humming_peers
import matmul
import packed
import timing
import torch
import turns
from results import WEFT, Comparison

import weft

SHAPES, HUMMING_SHAPES = 30, 10
CUBLAS = "bf16 cuBLAS"
# M, K and N.
Shape = tuple[int, int, int]


class Range(NamedTuple):
    least_rows: int
    most_rows: int
    goal: float


DENSE = Range(1, 8192, 1.0)
PACKED = [Range(1, 16, 2.8), Range(17, 128, 1.9), Range(129, 4096, 1.0)]
HUMMING = Range(1, 4096, 1.05)


def draw_shapes(rows: Range, seed: int, count: int) -> Iterator[Shape]:
    draw = random.Random(f"{seed} {rows.least_rows} {rows.most_rows}")
    for _ in range(count):
        hidden, wide = 128 * draw.randint(16, 64), 128 * draw.randint(64, 231)
        k, n = draw.choice([(hidden, wide), (wide, hidden), (hidden, hidden)])
        m = math.exp(draw.uniform(math.log(rows.least_rows), math.log(rows.most_rows + 1)))
        yield max(int(m), rows.least_rows), k, n


def _compare(group: str, shape: Shape, seconds: dict[str, float], goal: float) -> Comparison:
    work = {"flops": 2.0 * math.prod(shape)}
    return Comparison(group, "x".join(map(str, shape)), seconds, goal, work)


def run_dense(seed: int, count: int) -> Iterator[Comparison]:
    for m, k, n in turns.share(draw_shapes(DENSE, seed, count)):
        seconds = matmul.compare("bf16", (m, n, k), with_triton=False).seconds
        yield _compare("bf16, 1 to 8192 rows", (m, k, n), seconds, DENSE.goal)


def measure_int4(shape: Shape, with_humming: bool = False) -> dict[str, float]:
    """The scales' values suit both f16 and bf16, so that every contender has the same result."""
    m, k, n = shape
    data, codes = packed.random_packed_codes(4, k, n)
    scales = (1 + torch.rand(k // packed.GROUP_SIZE, n, device="cuda")).bfloat16() / 64
    dense = packed.scale_codes(codes, scales)

    def make_operands() -> timing.Operands:
        copy, others = data.clone(), dict[str, Any]()
        if with_humming:
            layer = humming_peers.make_layer("int4", (codes + 8).view(torch.uint8), scales)
            others["Humming"] = humming_peers.bind_matmul(layer, m)
        else:
            others["dense"], others["f16"] = (
                dense.clone(),
                packed.attach_scales(copy, scales.half()),
            )
        return timing.normal(m, k), packed.attach_scales(copy, scales.clone()), others

    contenders: dict[str, timing.Contender] = {WEFT: lambda x, w, _: weft.ops.matmul(x, w)}
    if with_humming:
        contenders["Humming"] = lambda x, _, others: others["Humming"](x)
    else:
        contenders[CUBLAS] = lambda x, _, others: x @ others["dense"]
        contenders["f16"] = lambda x, _, others: weft.ops.matmul(x, others["f16"])
    # A product that scales its sums skips the rounding of `dense`, and Humming's rounds its parts.
    slack = 2**-7 if with_humming else 2**-9

    def checker(x: torch.Tensor, *_: object) -> Any:
        exact, bound = packed.bound_product(x, dense)
        spread = (x.float().square() @ dense.float().square()).sqrt()
        return timing.within(exact, bound + 8 * slack * spread)

    return timing.measure(contenders, make_operands, checker, data.nbytes + 2 * m * k)


def _compare_scales(group: str, shape: Shape, goal: float) -> Iterator[Comparison]:
    seconds = measure_int4(shape)
    with_f16 = {WEFT: seconds.pop("f16"), CUBLAS: seconds[CUBLAS]}
    yield _compare(f"int4, {group}", shape, seconds, goal)
    yield _compare(f"int4 with f16 scales, {group}", shape, with_f16, goal)


def run_packed(seed: int, count: int) -> Iterator[Comparison]:
    for rows in PACKED:
        for shape in turns.share(draw_shapes(rows, seed, count)):
            group = f"{rows.least_rows} to {rows.most_rows} rows"
            yield from _compare_scales(group, shape, rows.goal)


def run_one_row(seed: int, count: int) -> Iterator[Comparison]:
    """At fixed shapes, which show what f16 scales cost."""
    for k, n in turns.share(packed.SHAPES):
        yield from _compare_scales("1 row", (1, k, n), 2.9)


def run_humming(seed: int, count: int) -> Iterator[Comparison]:
    for shape in turns.share(draw_shapes(HUMMING, seed, min(count, HUMMING_SHAPES))):
        seconds = measure_int4(shape, with_humming=True)
        yield _compare("int4, 1 to 4096 rows", shape, seconds, HUMMING.goal)


PARTS = {"dense": run_dense, "int4": run_packed, "one_row": run_one_row, "humming": run_humming}


def run(seed: int = 0, count: int = SHAPES, parts: Sequence[str] = ()) -> Iterator[Comparison]:
    torch.manual_seed(seed)
    for name in parts or [
        name for name in PARTS if name != "humming" or humming_peers.IS_INSTALLED
    ]:
        yield from PARTS[name](seed, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="choose a new one after tuning")
    parser.add_argument("--count", type=int, default=SHAPES, help="shapes for each range of rows")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=())
    options = parser.parse_args()
    timing.report(run(options.seed, options.count, options.only))
