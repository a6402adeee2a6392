"""Compares examples/matmul.mlir with cuBLAS, in bf16. It needs an NVIDIA GPU.

Each is captured in a CUDA graph that rotates through enough operands to overflow L2. The graphs
are replayed in turn, since the card throttles under load and only ratios from one run count.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch

import weft

KERNEL = Path(__file__).resolve().parents[2] / "examples" / "matmul.mlir"
ROUNDS = 15
ROTATED_BYTES = 400e6
GRAPH_FLOPS = 4e12

Matmul = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], object]
Operands = list[tuple[torch.Tensor, torch.Tensor]]


def cublas(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    torch.matmul(a, b, out=c)


def check(matmul: Matmul, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """Within the bound of `tile.mma`, and one rounding to bf16."""
    matmul(a, b, c.fill_(torch.nan))
    exact = a.double() @ b.double()
    bound = 2 * a.shape[1] * 2**-24 * (a.double().abs() @ b.double().abs()) + 2**-8 * exact.abs()
    if not ((c - exact).abs() <= bound).all():
        sys.exit("a result is wrong")


def capture(matmul: Matmul, operands: Operands, c: torch.Tensor) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for a, b in operands:
            matmul(a, b, c)
    return graph


def seconds(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def compare(kernel: Matmul, m: int, n: int, k: int, column_major: bool) -> None:
    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    sets = int(ROTATED_BYTES / (2 * k * (m + n))) + 1
    operands = [
        (normal(m, k), normal(n, k).T if column_major else normal(k, n)) for _ in range(sets)
    ]
    operands *= int(GRAPH_FLOPS / (2 * m * n * k * sets)) + 1
    c = normal(m, n)
    graphs = []
    for matmul in (kernel, cublas):
        check(matmul, *operands[0], c)
        graphs.append(capture(matmul, operands, c))
    rounds = [[seconds(graph) for graph in graphs] for _ in range(ROUNDS)]
    teraflop = 2 * m * n * k * len(operands) / 1e12
    ours, theirs = (teraflop / statistics.median(times) for times in zip(*rounds, strict=True))
    order = "columns" if column_major else "rows"
    print(f"{f'{m}x{n}x{k}':18}{order:9}{ours:8.0f}{theirs:8.0f}{ours / theirs:7.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["4096x4096x4096"], metavar="MxNxK")
    options = parser.parse_args()
    kernel = weft.compile(KERNEL)
    versions = f"Weft {weft.__version__}, PyTorch {torch.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}; TFLOP/s")
    print(f"{'M, N, K':18}{'B by':9}{'Weft':>8}{'cuBLAS':>8}{'ratio':>7}")
    for size in options.sizes:
        m, n, k = map(int, size.split("x"))
        for column_major in (False, True):
            compare(kernel, m, n, k, column_major)


if __name__ == "__main__":
    main()
