"""What weft.ops picks for Mali compiles with Mesa's driver, and doesn't spill.

These take each operator's largest tile, and the variants that are shortest of registers.
`mali_ops.py` reports on every tile and variant.
"""

import numpy as np
import pytest
from harness import Out, assert_equal, poisoned, run, small_integers
from mali_tools import measure

pytest.importorskip("weft")
from mali_ops import list_kernels

# By call, the position of its largest tile.
LARGEST = {
    "fma f16": 2,
    "softmax f16": -2,
    "rms_norm bf16": -2,
    "matmul f32": -1,
    "matmul f16": -1,
    "matmul i8": -1,
    "matmul int4 f16": -1,
    "grouped_matmul bf16": -1,
    "matmul int4 f32": -1,
    "matmul int4 by i8": 2,
    "attention 128 f16": 0,
    "masked attention 64 f16": 0,
    "paged attention 64 f16": 0,
    "paged attention 128 f16": -1,
    "paged attention 384 f16": -1,
    "paged attention 512 f16": -1,
}


def count_spills(name, gpu):
    (shader,) = measure(list_kernels(name, gpu)[LARGEST.get(name, 0)], gpu, "fastest")
    return shader.spills


@pytest.mark.parametrize("name", LARGEST)
def test_nothing_spills(name):
    assert count_spills(name, "mali-g610") == 0


@pytest.mark.parametrize("tile", [1, 5], ids=["one row", "many rows"])
def test_a_masked_product_with_act_order_does_not_spill(tile):
    kernel = list_kernels("matmul permuted f16", "mali-g610")[tile]
    assert measure(kernel, "mali-g610", "fastest")[0].spills == 0


@pytest.mark.parametrize(
    ("name", "tile", "variant", "layout"),
    [
        ("attention 128 f16", 0, "1", "v column-major"),
        ("attention 96 f32", 0, "6", "v column-major"),
        ("attention 192 f16", 0, "4", "v column-major"),
        ("matmul batch f32", -1, "0", "a row-major, b row-major"),
        ("matmul rank 8 f32", -1, "3", "column-major"),
        ("rms_norm f32", -1, "1", "weight contiguous (flexible)"),
    ],
)
def test_crowded_variants_do_not_spill(name, tile, variant, layout):
    (shader,) = measure(list_kernels(name, "mali-g610")[tile], "mali-g610", variant)
    assert layout in shader.description
    assert shader.spills == 0


def test_a_product_that_widens_converts_little_and_does_not_spill():
    (shader,) = measure(list_kernels("matmul f16", "mali-g610")[-1], "mali-g610", "5")
    assert shader.description == "a row-major, b column-major"
    assert shader.spills == 0
    # 4 x 8 sums need 12 for each step along K, where 1 x 32 would need 33.
    assert shader.main_loop.count("F16_TO_F32") == 12 * shader.main_loop.fmas // 32


@pytest.mark.vulkan
def test_attention_with_column_major_values():
    q, k = (small_integers((1, 1, n, 96), "f32", limit=1) for n in (5, 40))
    v = small_integers(k.shape, "f32", order="F")
    kernel = list_kernels("attention 96 f32", "mali-g610")[0]
    lengths, out = np.array([37], np.int32), Out(poisoned(q.shape, "f32"))
    result = run(kernel, "mali-g610", q, k, v, lengths, 0.125, out)
    weights = np.exp(q[0, 0] @ k[0, 0].T / 8) * np.tri(5, 40, 37 - 5)
    expected = weights @ v[0, 0] / weights.sum(1, keepdims=True)
    np.testing.assert_allclose(result.outputs[0][0, 0], expected, atol=1e-5)


@pytest.mark.vulkan
def test_matmul_with_a_column_major_weight():
    a, b = small_integers((40, 40), "f16"), small_integers((40, 72), "f16", order="F")
    bias, out = small_integers((72,), "f16"), Out(poisoned((40, 72), "f16"))
    result = run(list_kernels("matmul f16", "mali-g610")[-1], "mali-g610", a, b, bias, out)
    assert_equal(result.outputs[0], a.astype(np.float64) @ b + bias)


@pytest.mark.vulkan
def test_rms_norm_of_long_ragged_rows():
    x, weight = small_integers((1, 1203), "f32"), small_integers((1203,), "f32")
    kernel = list_kernels("rms_norm f32", "mali-g610")[-1]
    result = run(kernel, "mali-g610", x, weight, 0.0, Out(poisoned(x.shape, "f32")))
    np.testing.assert_allclose(result.outputs[0], x / np.sqrt((x * x).mean()) * weight, rtol=1e-5)


@pytest.mark.parametrize("gpu", ["mali-g720", "mali-g925"])
@pytest.mark.parametrize("name", ["softmax f16", "attention 128 f16"])
def test_later_gpus(name, gpu):
    assert count_spills(name, gpu) == 0


@pytest.mark.parametrize("name", ["softmax f32", "attention 64 f32"])
def test_g52_takes_f32(name):
    (shader,) = measure(list_kernels(name, "mali-g52")[0], "mali-g52", "fastest")
    assert "FMA.f32" in shader.assembly
