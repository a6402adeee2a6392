"""Compares the operators through Vulkan with the same calls through CUDA, on one NVIDIA GPU.

Vulkan has no graphs, so its time is the host's clock around a run of calls. That includes the
recording of the first few, which counts against it. `--tiles` also times other tiles.
"""

import argparse
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import timing
import torch
import turns
from results import WEFT, Comparison

import weft
from weft import ops
from weft._arrays.devices import get_device
from weft._weights.in_kernels import make_kernel
from weft.ops import _matmul_kernels, _row_kernels
from weft.ops._attention import launch, prefill
from weft.ops._attention.tiles import AttentionTile
from weft.ops._matmul_tiles import ProductTile

GROUP_SIZE = 128
EPS = 1e-6
SAMPLE_SECONDS = 0.05
ROUNDS = 3

Check = Callable[[torch.Tensor], None]


class Case(NamedTuple):
    name: str
    # Of Vulkan's speed to CUDA's.
    goal: float
    # It takes the operands and `out`, as does `with_tile` after its tile.
    call: Callable[..., Any]
    operands: Sequence[Any]
    shape: tuple[int, ...]
    check: Check
    with_tile: Callable[..., Any]
    tiles: Sequence[Any]


def normal(*shape: int) -> torch.Tensor:
    return timing.normal(*shape, dtype=torch.float16)


def check_product(x: torch.Tensor, dense: torch.Tensor) -> Check:
    """Allows the error of `tile.mma`, and of one rounding to f16."""
    x, dense = x.double(), dense.double()
    exact = x @ dense
    summing = 2 * x.shape[1] * 2**-24 * (x.abs() @ dense.abs())
    return timing.within(exact, summing + 2**-11 * exact.abs())


def multiply_with(tile: tuple[int, int, int], a: Any, b: Any, *, out: Any) -> None:
    is_packed = isinstance(b, weft.PackedWeight)
    kernel = make_kernel(_matmul_kernels.matmul, b.encoding if is_packed else None, False)
    kernel(
        a, *(b._arguments if is_packed else (b,)), None, None, None, out, tile=ProductTile(*tile)
    )


def make_matmul(size: int = 4096) -> Case:
    a, b = normal(size, size), normal(size, size)
    tiles = [(128, 128, 32), (128, 128, 64), (128, 256, 32), (256, 128, 32), (64, 128, 64)]
    name, check = f"matmul, {size} cubed", check_product(a, b)
    return Case(name, 0.3, ops.matmul, (a, b), (size, size), check, multiply_with, tiles)


def make_int4(k: int = 8192, n: int = 28672) -> Iterator[Case]:
    codes = torch.randint(-8, 8, (k, n), dtype=torch.int8, device="cuda")
    scales = normal(k // GROUP_SIZE, n) / 8
    dense = codes.half() * scales.repeat_interleave(GROUP_SIZE, 0)
    weight = weft.pack(codes, scales, bits=4, group_size=GROUP_SIZE)
    narrow = [(8, 64, 128), (8, 64, 256), (8, 64, 512), (8, 128, 256), (16, 128, 128)]
    wide = [(64, 128, 64), (64, 256, 128), (128, 128, 64), (128, 128, 128), (128, 256, 64)]
    for m, goal, tiles in ((1, 0.6, narrow), (512, 0.25, wide)):
        x = normal(m, k)
        name, check = f"int4, {m}x{k}x{n}", check_product(x, dense)
        yield Case(name, goal, ops.matmul, (x, weight), (m, n), check, multiply_with, tiles)


def attend_with(sizes: tuple[int, int, int], q: Any, k: Any, v: Any, *, out: Any) -> None:
    (queries, keys, threads), width = sizes, q.shape[-1]
    tile = AttentionTile(queries, keys, width, width, width, threads, is_shader=True)
    kernel = launch.find_kernel(prefill.attention, weft.f16, None)
    options = (None, None, None, width**-0.5, None, None, None, None)
    kernel(q, k, v, *options, out, causal=True, positive_scale=True, tile=tile)


def make_attention(shape: tuple[int, ...] = (1, 32, 4096, 128)) -> Case:
    q, k, v = (normal(*shape) for _ in range(3))
    attend = functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    exact, reach = (attend(q.float(), k.float(), values.float()) for values in (v, v.abs()))
    # The weights are rounded to f16, and so is the result.
    check = timing.within(exact, 2**-10 * (reach + exact.abs()))
    name, call = "causal attention, 1x32x4096x128", functools.partial(ops.attention, causal=True)
    tiles = [(64, 64, 128), (64, 32, 128), (128, 64, 256), (128, 32, 128)]
    return Case(name, 0.2, call, (q, k, v), shape, check, attend_with, tiles)


def normalize_with(tile: tuple[int, int], x: Any, weight: Any, *, out: Any) -> None:
    sizes = _row_kernels.RowTile(*tile, loops=tile[1] < x.shape[1])
    _row_kernels.rms_norm(x, weight, EPS, out, tile=sizes)


def make_rms_norm(rows: int = 16384, columns: int = 4096) -> Case:
    x, weight = normal(rows, columns), normal(columns)
    exact = torch.nn.functional.rms_norm(x.double(), (columns,), weight.double(), EPS)
    check = timing.within(exact, (2**-10 + 1e-5) * exact.abs() + 2**-24)
    name, call = f"rms_norm, {rows}x{columns}", functools.partial(ops.rms_norm, eps=EPS)
    tiles = [(2, columns), (1, columns // 2)]
    return Case(name, 0.85, call, (x, weight), (rows, columns), check, normalize_with, tiles)


def list_cases() -> Iterator[Case]:
    yield make_matmul()
    yield from make_int4()
    yield make_attention()
    yield make_rms_norm()


def to_vulkan(operand: Any) -> Any:
    if isinstance(operand, weft.PackedWeight):
        return operand.to("vulkan")
    return weft.to_device(operand.cpu().numpy(), "vulkan")


def time_cuda(case: Case) -> float:
    call = functools.partial(case.call, out=torch.empty(case.shape, device="cuda").half())
    case.check(call(*case.operands))
    calls = 4
    graph = timing.capture(call, [case.operands] * calls)
    return timing.time_graphs({"cuda": graph}, calls)["cuda"]


def time_vulkan(case: Case, call: Callable[..., Any], operands: Sequence[Any]) -> float:
    out = to_vulkan(torch.full(case.shape, math.nan, dtype=torch.float16))

    def time_calls(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call(*operands, out=out)
        get_device("vulkan").synchronize()
        return (time.perf_counter() - start) / count

    time_calls(1)
    case.check(torch.from_numpy(out.numpy()).cuda())
    with timing.alone():
        count = math.ceil(SAMPLE_SECONDS / time_calls(4))
        return statistics.median(time_calls(count) for _ in range(ROUNDS))


def run() -> Iterator[Comparison]:
    if not turns.claim():
        return
    for case in list_cases():
        operands = [to_vulkan(operand) for operand in case.operands]
        seconds = {WEFT: time_vulkan(case, case.call, operands), "CUDA": time_cuda(case)}
        yield Comparison(f"Vulkan {case.name}", "f16", seconds, case.goal)


def report(name: str, vulkan: float, cuda: float, goal: float) -> None:
    times = f"Vulkan {vulkan * 1e6:8.1f} us  CUDA {cuda * 1e6:7.1f} us"
    print(f"{name:34} {times}  {cuda / vulkan:.2f} (goal {goal})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", action="store_true", help="time other tiles too")
    parser.add_argument("--only", default="", help="the cases whose names have this")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(get_device("vulkan").model, get_device("vulkan").target, flush=True)
    failures = 0
    for case in list_cases():
        if arguments.only not in case.name:
            continue
        cuda, operands = time_cuda(case), [to_vulkan(operand) for operand in case.operands]
        calls = {case.name: case.call}
        for tile in case.tiles if arguments.tiles else ():
            calls[f"  {tile}"] = functools.partial(case.with_tile, tile)
        for name, call in calls.items():
            try:
                report(name, time_vulkan(case, call, operands), cuda, case.goal)
            except (AssertionError, weft.CompileError) as error:
                print(f"{name:34} failed: {error}", flush=True)
                failures += 1
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
