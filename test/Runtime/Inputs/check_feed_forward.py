"""Compares output.f16 with NumPy's result, rounded to f16 wherever the layer stores one."""

import numpy as np

import weft


def read(name):
    return np.fromfile(f"{name}.f16", np.float16).astype(np.float64)


def stored(values):
    return values.astype(np.float16).astype(np.float64)


weights = {
    name: np.asarray(weight.dequantize(), np.float64)
    for name, weight in weft.load("weights.safetensors").items()
}
gains = read("gains")
x = read("input").reshape(-1, gains.size)
normed = stored(x / np.sqrt(np.mean(x**2, 1, keepdims=True) + 1e-6) * gains)
gate, up = np.split(stored(normed @ weights["gate_up"]), 2, axis=1)
expected = stored(gate / (1 + np.exp(-gate)) * up) @ weights["down"]
assert expected.std() > 0.3
# A few f16 roundings of values near 1. One wrong weight would move a result by about 0.03.
np.testing.assert_allclose(read("output").reshape(x.shape), expected, rtol=0, atol=4e-3)
