"""Compares attention with PyTorch's flash back end, cuDNN and Triton. It needs a Hopper GPU."""

import functools
from collections.abc import Callable, Iterator

import timing
import torch
import triton_peers
import turns
from results import WEFT, Comparison
from torch.nn.attention import SDPBackend, sdpa_kernel

import weft

SHAPE = BATCH, HEADS, LENGTH, HEAD_SIZE = 4, 32, 4096, 128
GOAL = 1.3
# The exact scores of every head would not fit in memory.
CHECKED_HEADS = [(0, 0), (1, 17), (BATCH - 1, HEADS - 1)]


def pytorch(backend: SDPBackend, *operands: torch.Tensor, causal: bool) -> torch.Tensor:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=causal)


def checker(*operands: torch.Tensor, causal: bool) -> Callable[[torch.Tensor], None]:
    def sample(tensor: torch.Tensor) -> torch.Tensor:
        return torch.stack([tensor[head] for head in CHECKED_HEADS]).double()

    q, k, v = map(sample, operands)
    scores = q @ k.mT * HEAD_SIZE**-0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    weights = scores.softmax(-1)
    # The weights and the result are each rounded to bf16.
    check = timing.within(weights @ v, 2**-7 * (weights @ v.abs()))
    return lambda result: check(sample(result))


def compare(causal: bool) -> Comparison:
    contenders = {
        WEFT: weft.ops.attention,
        "PyTorch flash": functools.partial(pytorch, SDPBackend.FLASH_ATTENTION),
        "cuDNN": functools.partial(pytorch, SDPBackend.CUDNN_ATTENTION),
        "Triton": triton_peers.attention,
    }
    elements = BATCH * HEADS * LENGTH * HEAD_SIZE
    seconds = timing.measure(
        {name: functools.partial(run, causal=causal) for name, run in contenders.items()},
        lambda: [timing.normal(*SHAPE) for _ in range(3)],
        functools.partial(checker, causal=causal),
        3 * 2 * elements,
    )
    work = {"flops": (2 if causal else 4) * elements * LENGTH}
    name = "causal attention" if causal else "attention"
    return Comparison(name, "x".join(map(str, SHAPE)), seconds, GOAL, work)


def run() -> Iterator[Comparison]:
    return map(compare, turns.share((False, True)))


if __name__ == "__main__":
    timing.report(run())
