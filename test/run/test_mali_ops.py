"""What weft.ops picks for Mali compiles with Mesa's driver, and doesn't spill.

These take each operator's largest tile. `mali_ops.py` reports on every tile and variant.
"""

import pytest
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
    "attention 128 f16": 0,
}


def count_spills(name, gpu):
    (shader,) = measure(list_kernels(name, gpu)[LARGEST.get(name, 0)], gpu, "fastest")
    return shader.spills


@pytest.mark.parametrize("name", LARGEST)
def test_nothing_spills(name):
    assert count_spills(name, "mali-g610") == 0


@pytest.mark.parametrize("gpu", ["mali-g720", "mali-g925"])
@pytest.mark.parametrize("name", ["softmax f16", "attention 128 f16"])
def test_later_gpus(name, gpu):
    assert count_spills(name, gpu) == 0


@pytest.mark.parametrize("name", ["softmax f32", "attention 64 f32"])
def test_g52_takes_f32(name):
    (shader,) = measure(list_kernels(name, "mali-g52")[0], "mali-g52", "fastest")
    assert "FMA.f32" in shader.assembly
