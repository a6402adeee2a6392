"""Packed weights, each with the values that it stands for."""

import json

import numpy as np

import weft

LAYOUTS = ["auto", "tile_interleave", "fastertransformer"]


def read_cases(folder, name):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def _parts(shape, bits, group_size, seed):
    """Unsigned codes, zeros and scales. Products with small integers are exact in f32."""
    random = np.random.default_rng([seed, *shape])
    *experts, k, n = shape
    groups = (*experts, 1 if group_size == -1 else -(-k // group_size), n)
    codes = random.integers(0, 1 << bits, shape, np.uint8)
    zeros = random.integers(0, 1 << bits, groups)
    return random, codes, zeros, random.choice([-2, -1, -0.5, 0.25, 0.5, 1, 2], groups)


def make(shape, bits=4, group_size=32, zeros=False, scales=np.float16, layout="auto", seed=0):
    _, codes, points, factors = _parts(shape, bits, group_size, seed)
    groups = np.arange(shape[-2]) // (group_size if group_size > 0 else 2**31)
    if zeros:
        points.reshape(-1)[::7] = 1 << bits
    else:
        codes, points = (codes - (1 << (bits - 1))).view(np.int8), 0 * points
    options = {"bits": bits, "group_size": group_size, "layout": layout}
    weight = weft.pack(codes, factors.astype(scales), points if zeros else None, **options)
    return weight, (codes - points[..., groups, :]) * factors[..., groups, :]


def join_words(fields, bits, axis):
    """As GPTQ stores them."""
    fields = np.moveaxis(fields, axis, -1).astype(np.uint32)
    split = fields.reshape(*fields.shape[:-1], -1, 32 // bits)
    words = (split << np.arange(0, 32, bits, dtype=np.uint32)).sum(-1, dtype=np.uint32)
    return np.moveaxis(words, -1, axis).view(np.int32)


def make_act_order(shape, bits=4, group_size=32, scales=np.float16, seed=0):
    random, codes, points, factors = _parts(shape, bits, group_size, seed)
    groups = random.permuted(
        np.broadcast_to(np.arange(shape[-2]) // group_size, shape[:-1]), axis=-1
    )
    stored = join_words(codes, bits, -2), join_words(points, bits, -1), factors.astype(scales)
    weight = weft.from_gptq(*stored, groups, bits=bits, group_size=group_size, version=2)
    points, factors = (np.take_along_axis(x, groups[..., None], -2) for x in (points, factors))
    return weight, (codes - points) * factors


def grouped_product(a, b, ends, bias=None):
    result = np.zeros((len(a), b.shape[-1]))
    for expert, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        result[start:end] = a[start:end].astype(float) @ b[expert].astype(float)
        result[start:end] += 0 if bias is None else bias[expert].astype(float)
    return result
