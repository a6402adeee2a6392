"""Times models that come through torch-mlir, in bf16. It needs an NVIDIA GPU and torch-mlir.

A transformer block is compared with Inductor's, and attention with `weft.ops.attention`.
"""

import copy
from collections.abc import Callable, Iterator

import timing
import torch
import turns
from results import WEFT, Comparison

import weft

functional = torch.nn.functional


class Block(torch.nn.Module):  # type: ignore[misc]
    """Causal attention and a gated MLP, each after a norm and with a residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, inner = heads, 7 * width // 2
        self.norms = torch.nn.ModuleList(torch.nn.RMSNorm(width, 1e-6) for _ in range(2))
        sides = [(width, width)] * 4 + [(width, inner)] * 2 + [(inner, width)]
        self.linears = torch.nn.ModuleList(torch.nn.Linear(*side, bias=False) for side in sides)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        *projections, out, gate, up, down = self.linears
        normed = self.norms[0](x)
        q, k, v = (p(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for p in projections)
        x = x + out(attend(q, k, v).transpose(1, 2).flatten(2))
        normed = self.norms[1](x)
        return x + down(functional.silu(gate(normed)) * up(normed))


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def against_f32(model: timing.Contender) -> timing.Checker:
    def checker(*operands: torch.Tensor) -> Callable[[torch.Tensor], None]:
        exact = model(*(operand.float() for operand in operands))
        # Each of a few intermediate results is rounded to 8 bits.
        return timing.within(exact, (exact.abs() + 1) / 32)

    return checker


def compare_block(width: int, heads: int, tokens: int) -> Comparison:
    block = Block(width, heads).to("cuda", torch.bfloat16)
    seconds = timing.measure(
        {WEFT: torch.compile(block, backend="weft"), "torch.compile": torch.compile(block)},
        lambda: (timing.normal(1, tokens, width),),
        against_f32(copy.deepcopy(block).float()),
        sum(weight.nbytes for weight in block.parameters()),
    )
    flops = 2.0 * tokens * (sum(weight.numel() for weight in block.parameters()) + tokens * width)
    return Comparison("Exported block", f"{tokens}x{width}", seconds, 0.95, {"flops": flops})


def compare_attention(heads: int, tokens: int) -> Comparison:
    seconds = timing.measure(
        {
            WEFT: torch.compile(attend, backend="weft"),
            "weft.ops.attention": lambda *qkv: weft.ops.attention(*qkv, causal=True),
        },
        lambda: tuple(timing.normal(1, heads, tokens, 128) for _ in range(3)),
        against_f32(attend),
        6 * heads * tokens * 128,
    )
    work = {"flops": 2.0 * heads * tokens**2 * 128}
    return Comparison("Exported attention", f"{heads}x{tokens}x128", seconds, 0.9, work)


@torch.no_grad()
def run() -> Iterator[Comparison]:
    if turns.claim():
        yield compare_block(4096, 32, 4096)
    if turns.claim():
        yield compare_attention(32, 4096)


if __name__ == "__main__":
    timing.report(run())
