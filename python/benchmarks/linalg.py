"""Times the linalg examples in bf16. It needs an NVIDIA GPU.

The bare product is compared with examples/matmul.mlir, and the perceptron with PyTorch's ops.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import matmul
import timing
import torch
import turns
from results import WEFT, Comparison

import weft

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def returning(kernel: weft.CompiledKernel) -> timing.Contender:
    """Its result has the first operand's rows and the last one's columns."""

    def call(*operands: torch.Tensor) -> torch.Tensor:
        result = operands[0].new_empty(len(operands[0]), operands[-1].shape[-1])
        kernel(*operands, result)
        return result

    return call


def compare_product(size: int) -> Comparison:
    seconds = timing.measure(
        {
            WEFT: returning(weft.compile(EXAMPLES / "linalg" / "matmul.mlir")),
            "examples/matmul.mlir": returning(weft.compile(EXAMPLES / "matmul.mlir")),
        },
        lambda: (timing.normal(size, size), timing.normal(size, size)),
        functools.partial(matmul.checker, matmul.KINDS["bf16"]),
        4 * size**2,
    )
    return Comparison("linalg.matmul", f"{size} cubed", seconds, 0.95, {"flops": 2 * size**3})


def perceptron(*operands: torch.Tensor) -> torch.Tensor:
    x, w1, b1, w2, b2 = operands
    hidden = torch.nn.functional.gelu(torch.addmm(b1, x, w1))
    return torch.softmax(torch.addmm(b2, hidden, w2), dim=1)


def check_perceptron(*operands: torch.Tensor) -> Callable[[torch.Tensor], None]:
    exact = perceptron(*(operand.double() for operand in operands))
    # Logits of up to 8 are rounded to 8 bits several times, and exp turns that into a ratio.
    return timing.within(exact, exact / 8)


def compare_perceptron(rows: int, width: int, hidden: int) -> Comparison:
    def make_operands() -> timing.Operands:
        return (
            timing.normal(rows, width),
            timing.normal(width, hidden) / width**0.5,
            timing.normal(hidden),
            timing.normal(hidden, width) / hidden**0.5,
            timing.normal(width),
        )

    source = (EXAMPLES / "linalg" / "perceptron.mlir").read_text().replace("f32", "bf16")
    seconds = timing.measure(
        {WEFT: returning(weft.compile(source)), "PyTorch": perceptron},
        make_operands,
        check_perceptron,
        2 * width * (rows + 2 * hidden),
    )
    work = {"flops": 4.0 * rows * width * hidden}
    return Comparison("linalg perceptron", f"{rows}x{width}x{hidden}", seconds, None, work)


def run() -> Iterator[Comparison]:
    if not turns.claim():
        return
    yield compare_product(4096)
    yield compare_perceptron(4096, 1024, 4096)


if __name__ == "__main__":
    timing.report(run())
