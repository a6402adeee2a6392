"""Calls of `weft.ops`, and a decoding step, at language models' shapes. Values don't matter."""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import weft
from weft import ops

from ..workspace import ROOT


class Model(NamedTuple):
    width: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    layers: int
    hidden: int


MODELS = {
    "llama-3.2-1b": Model(2048, 32, 8, 64, 128256, 16, 8192),
    "llama-3.2-3b": Model(3072, 24, 8, 128, 128256, 28, 8192),
    "qwen2.5-0.5b": Model(896, 14, 2, 64, 151936, 24, 4864),
    "phi-3-mini": Model(3072, 32, 32, 96, 32064, 32, 8192),
}
_GROUP_SIZE = 32


def _array(*shape: int) -> Any:
    return weft.to_device(np.zeros(shape, np.float16), "vulkan")


def _int4(depth: int, columns: int) -> weft.PackedWeight:
    codes, scales = np.zeros((depth, columns), np.int8), (depth // _GROUP_SIZE, columns)
    weight = weft.pack(codes, np.ones(scales, np.float16), bits=4, group_size=_GROUP_SIZE)
    return weight.to("vulkan")


def _multiply_int4(rows: int, depth: int, columns: int, **options: Any) -> None:
    ops.matmul(_array(rows, depth), _int4(depth, columns), **options)


def _multiply(rows: int, width: int) -> None:
    ops.matmul(_array(rows, width), _array(width, width))


def _attend(model: Model, queries: int, keys: int, is_exported: bool = False) -> None:
    q = _array(1, model.heads, queries, model.head_size)
    k, v = (_array(1, model.key_heads, keys, model.head_size) for _ in range(2))
    if is_exported:
        weft.compile(ops.attention, q, k, v, causal=True)(q, k, v, 0.125, _array(*q.shape))
    else:
        ops.attention(q, k, v, causal=True)


def _normalize(rows: int, width: int) -> None:
    ops.rms_norm(_array(rows, width), _array(width))


def _softmax(rows: int, columns: int) -> None:
    ops.softmax(_array(rows, columns))


def _step(model: Model, keys: int) -> None:
    """Of examples/llm, with sampling. The layers share arrays, which no estimate depends on."""
    sys.path.append(str(ROOT / "examples" / "llm"))
    llm = importlib.import_module("model")
    width, size = model.width, model.head_size
    gains, frequencies = (
        weft.to_device(np.ones(n, np.float32), "vulkan") for n in (width, size // 2)
    )
    qkv = _int4(width, (model.heads + 2 * model.key_heads) * size)
    feed_forward = [_int4(width, 2 * model.hidden)], _int4(model.hidden, width)
    layer = llm.Layer(gains, [qkv], _int4(model.heads * size, width), gains, *feed_forward)
    embedding = _int4(width, model.vocabulary)
    weights = llm.Weights(embedding, [layer] * model.layers, gains, None, frequencies)
    config = llm.Config(model.heads, model.key_heads, size, 1e-5, False, weft.f16)
    state = llm.make_state(config, model.layers, 1, keys, "vulkan")
    # A scalar would be broadcast by a launch, whose result the estimate can't know.
    state.lengths[...] = np.full(1, keys, np.int32)
    tokens = weft.to_device(np.zeros((1, 1), np.int32), "vulkan")
    llm.step(weights, state, tokens, 0, 0.6, 0, 0.9, config=config)


def list_calls(model: Model) -> dict[str, Callable[[], None]]:
    width = model.width
    calls: dict[str, Callable[[], None]] = {}
    for rows in 1, 8, 64, 512:
        calls[f"int4 {rows}x{width}x{width}"] = partial(_multiply_int4, rows, width, width)
    calls[f"int4 1x{width}x{width // 4}"] = partial(_multiply_int4, 1, width, width // 4)
    for rows in 8, 64, 512:
        calls[f"int4 by i8 {rows}x{width}x{width}"] = partial(
            _multiply_int4, rows, width, width, activations=weft.i8
        )
    for rows in 1, 512:
        calls[f"f16 {rows}x{width}x{width}"] = partial(_multiply, rows, width)
    calls["attention 1x1024"] = partial(_attend, model, 1, 1024)
    calls["attention 1x1024 exported"] = partial(_attend, model, 1, 1024, True)
    calls["attention 512x512 causal"] = partial(_attend, model, 512, 512)
    for rows in 1, 512:
        calls[f"rms_norm {rows}x{width}"] = partial(_normalize, rows, width)
    for rows, columns in (32, 1024), (1, model.vocabulary):
        calls[f"softmax {rows}x{columns}"] = partial(_softmax, rows, columns)
    calls["step 1x1024"] = partial(_step, model, 1024)
    return calls
