"""Times a decoding step of examples/llm, shaped like Llama 3.1 8B, beside compiled PyTorch.

Both have the same random int4 weights in groups of 128, the output layer too, and both sample.
Weft's step is timed as an application runs it: one call from Python, which replays a graph. The
limit is the time that the bytes of the weights and the cache take at the card's streaming rate.
"""

import argparse
import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timing
import torch
import turns
from results import WEFT, Comparison

import weft

sys.path.append(str(Path(__file__).parents[2] / "examples" / "llm"))
model: Any = importlib.import_module("model")
functional = torch.nn.functional

LAYERS, WIDTH, HIDDEN, VOCABULARY = 32, 4096, 14336, 128256
HEADS, KV_HEADS, HEAD_DIM, EPS = 32, 8, 128, 1e-5
CONFIG = model.Config(HEADS, KV_HEADS, HEAD_DIM, EPS, False, weft.bf16)
GROUP_SIZE = 128
# Of a layer's four products.
SHAPES = [
    (WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_DIM),
    (HEADS * HEAD_DIM, WIDTH),
    (WIDTH, 2 * HIDDEN),
    (HIDDEN, WIDTH),
]
# The settings that the model is published with.
TEMPERATURE, TOP_P = 0.6, 0.9
# From the batch and the number of keys to the share of the limit to reach.
GOALS = {(1, 1024): 0.65, (1, 8192): 0.70, (16, 1024): 0.70}
# Bytes a second.
STREAMING_RATES = {"H100": 3.0e12, "H200": 4.4e12}
# In a round. Their sequences have the case's number of keys on average.
STEPS = 16

# The codes and scales of a weight, as PyTorch's int4 product takes them.
PeerWeight = tuple[torch.Tensor, torch.Tensor]


class Models(NamedTuple):
    weights: Any
    # PyTorch's: each layer's weights, and then the output layer's.
    layers: list[list[PeerWeight]]
    output: PeerWeight
    embedding: torch.Tensor
    gains: torch.Tensor
    frequencies: torch.Tensor


def _make_weight(k: int, n: int) -> tuple[weft.PackedWeight, PeerWeight]:
    """Weft's is on the host. A product by it about keeps the size of its input."""
    codes = torch.randint(-7, 8, (k, n), dtype=torch.int8, device="cuda")
    scales = ((torch.rand(k // GROUP_SIZE, n, device="cuda") + 0.5) / (4.5 * k**0.5)).bfloat16()
    ours = weft.pack(codes.cpu(), scales.cpu(), bits=4, group_size=GROUP_SIZE)
    unsigned = (codes.T + 8).to(torch.uint8)
    pairs = (unsigned[:, ::2] << 4 | unsigned[:, 1::2]).contiguous()
    with_zeros = torch.stack([scales, torch.zeros_like(scales)], -1)
    return ours, (torch._convert_weight_to_int4pack(pairs, 8), with_zeros)


def make_models() -> Models:
    """Packing is slow, so the layers have equal weights, though each in memory of its own."""
    home = weft.empty(0, weft.u8, "cuda")
    ours, theirs = zip(*(_make_weight(*shape) for shape in SHAPES), strict=True)
    output, peer_output = _make_weight(WIDTH, VOCABULARY)
    plain = (
        timing.normal(VOCABULARY, WIDTH),
        torch.rand(WIDTH, device="cuda") + 0.5,
        5e5 ** -(torch.arange(0, HEAD_DIM, 2, device="cuda") / HEAD_DIM),
    )
    embedding, gains, frequencies = map(weft.from_dlpack, plain)
    layers = []
    for _ in range(LAYERS):
        qkv, out, gate_up, down = (weight.to(home) for weight in ours)
        layers.append(model.Layer(gains, [qkv], out, gains, [gate_up], down))
    copies = [[(codes.clone(), scales.clone()) for codes, scales in theirs] for _ in layers]
    weights = model.Weights(embedding, layers, gains, output.to(home), frequencies)
    return Models(weights, copies, peer_output, *plain)


def _multiply(x: torch.Tensor, weight: PeerWeight) -> torch.Tensor:
    return torch._weight_int4pack_mm(x, weight[0], GROUP_SIZE, weight[1])


def _normalize(x: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, (WIDTH,), gains, EPS).bfloat16()


def _peer_layer(
    x: torch.Tensor,
    weights: list[PeerWeight],
    gains: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    position: torch.Tensor,
    frequencies: torch.Tensor,
) -> torch.Tensor:
    """The cache is full once it has the new token, so attention needs no mask."""
    qkv, out, gate_up, down = weights
    heads = _multiply(_normalize(x, gains), qkv).unflatten(1, (-1, 1, HEAD_DIM))
    angles = position * frequencies
    low, high = heads[:, : HEADS + KV_HEADS].float().chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    turned = torch.cat([low * cos - high * sin, high * cos + low * sin], -1).bfloat16()
    k[:, :, position], v[:, :, position] = turned[:, HEADS:], heads[:, HEADS + KV_HEADS :]
    mixed = functional.scaled_dot_product_attention(turned[:, :HEADS], k, v, enable_gqa=True)
    x = x + _multiply(mixed.flatten(1), out)
    gate, up = _multiply(_normalize(x, gains), gate_up).chunk(2, -1)
    return x + _multiply(functional.silu(gate) * up, down)


def _peer_sample(logits: torch.Tensor) -> torch.Tensor:
    shares, order = torch.softmax(logits / TEMPERATURE, -1).sort(descending=True)
    kept = torch.where(shares.cumsum(-1) - shares < TOP_P, shares, 0)
    # The least of exponential waiting times is a draw that needs no wait for the host.
    return order.gather(1, (kept / torch.empty_like(kept).exponential_()).argmax(1, keepdim=True))


def _find_peer_logits(
    models: Models, layer: Callable[..., Any], cache: list[Any], tokens: Any, position: Any
) -> torch.Tensor:
    x = models.embedding[tokens[:, 0]].float()
    for weights, (k, v) in zip(models.layers, cache, strict=True):
        x = layer(x, weights, models.gains, k, v, position, models.frequencies)
    return _multiply(_normalize(x, models.gains), models.output).float()


def find_limit(batch: int, keys: int) -> float:
    """In seconds. A card that is not listed counts as an H100."""
    elements = LAYERS * sum(k * n for k, n in SHAPES) + WIDTH * VOCABULARY
    cached = LAYERS * 2 * batch * KV_HEADS * keys * HEAD_DIM
    card = next((name for name in STREAMING_RATES if name in torch.cuda.get_device_name()), "H100")
    return (elements * (0.5 + 2 / GROUP_SIZE) + 2 * cached) / STREAMING_RATES[card]


class Case:
    def __init__(self, models: Models, batch: int, keys: int) -> None:
        self.models, self.batch, self.keys = models, batch, keys
        shape = (LAYERS, 2, batch, KV_HEADS, keys + STEPS, HEAD_DIM)
        cache = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
        self.peer_cache = [[part[:, :, :keys].clone() for part in layer] for layer in cache]
        self.peer_tokens = torch.randint(VOCABULARY, (batch, 1), device="cuda")
        self.position = torch.tensor([keys - 1], device="cuda")
        self.state = model.State(weft.from_dlpack(cache), weft.empty(batch, weft.i32, "cuda"))
        self.tokens = weft.to_device(self.peer_tokens.int().cpu().numpy(), "cuda")

    def find_peer_logits(self, layer: Callable[..., Any]) -> torch.Tensor:
        return _find_peer_logits(
            self.models, layer, self.peer_cache, self.peer_tokens, self.position
        )

    def check(self, layer: Callable[..., Any]) -> None:
        self.state.lengths[...] = np.full(self.batch, self.keys - 1, np.int32)
        ours = model.score(self.models.weights, self.state, self.tokens, 0, config=CONFIG).numpy()
        theirs = self.find_peer_logits(layer).cpu().numpy()
        # Both round to bf16 some hundreds of times in a row. Unrelated logits would give 1.4.
        if not (error := np.linalg.norm(ours[:, 0] - theirs) / np.linalg.norm(theirs)) < 0.1:
            raise AssertionError(f"the logits differ from PyTorch's by {error:.3f} of their norm")

    def step(self) -> None:
        sampling = (0, TEMPERATURE, 0, TOP_P)
        model.step(self.models.weights, self.state, self.tokens, *sampling, config=CONFIG)

    def time_steps(self) -> float:
        self.state.lengths[...] = np.full(self.batch, self.keys - STEPS // 2, np.int32)
        start = time.perf_counter()
        for _ in range(STEPS):
            self.step()
        self.tokens.numpy()
        return (time.perf_counter() - start) / STEPS


def compare(models: Models, batch: int, keys: int, compiles_peer: bool) -> Comparison:
    """PyTorch compiles one layer, which all share. Inductor 2.11 fails on the sampling's scan."""
    compile = functools.partial(torch.compile, fullgraph=True, dynamic=False)
    layer, sample = compile(_peer_layer) if compiles_peer else _peer_layer, _peer_sample
    case = Case(models, batch, keys)
    case.check(layer)
    sample(case.find_peer_logits(layer))
    graph = timing.capture(lambda: sample(case.find_peer_logits(layer)), [()])
    case.time_steps()
    with timing.alone():
        ours = statistics.median(case.time_steps() for _ in range(timing.ROUNDS))
    seconds = {WEFT: ours, "the limit": find_limit(batch, keys)}
    seconds |= timing.time_graphs({f"{'compiled' if compiles_peer else 'eager'} PyTorch": graph}, 1)
    goal = GOALS.get((batch, keys))
    return Comparison(f"Llama 3.1 8B step, {batch}x{keys}", "int4", seconds, goal)


def run(
    cases: Sequence[tuple[int, int]] = tuple(GOALS), compiles_peer: bool = True
) -> Iterator[Comparison]:
    find_models = functools.cache(make_models)
    for batch, keys in turns.share(cases):
        yield compare(find_models(), batch, keys, compiles_peer)


def _parse_case(text: str) -> tuple[int, int]:
    batch, keys = map(int, text.split("x"))
    return batch, keys


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=_parse_case, metavar="BATCHxKEYS")
    parser.add_argument("--eager", action="store_true", help="don't compile PyTorch's step")
    options = parser.parse_args()
    timing.report(run(options.cases or tuple(GOALS), not options.eager))
