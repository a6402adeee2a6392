"""The example matmuls, and variations on them, give exact answers on every target."""

import numpy as np
import pytest
from harness import (
    DTYPES,
    EXAMPLES,
    NVIDIA_TARGETS,
    TARGETS,
    Out,
    assert_equal,
    call,
    poisoned,
    run,
    small_integers,
)
from mali_tools import build_bundle, record_of_passing
from matmul_kernels import FMA_SHAPES, GROUP_SHAPES, MALI_SHAPES, WARP_SHAPES, Matmul

# M, N, K. Those that are multiples of 8 take the aligned variants.
SIZES = [
    (1, 1, 1),
    (17, 17, 17),
    (129, 129, 129),
    (1000, 1000, 1000),
    (17, 129, 0),
    (16, 128, 0),
    (0, 8, 8),
    (1, 1000, 17),
    (1, 8, 8),
    (129, 1, 1000),
    (4096, 4096, 4096),
]


def check_example(kernel, target, type_, size, orders="CCC", limit=3):
    m, n, k = size
    a = small_integers((m, k), type_, 1, orders[0], limit)
    b = small_integers((k, n), type_, 2, orders[1], limit)
    result = run(kernel, target, a, b, Out(poisoned((m, n), type_, orders[2])))
    assert_equal(result.outputs[0], a.astype(np.float32) @ b.astype(np.float32))
    return result


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_example(target, size):
    check_example(EXAMPLES / "matmul.mlir", target, "bf16", size)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
def test_example_from_a_bundle_on_real_numbers(target, tmp_path):
    bundle = tmp_path / "matmul.weft"
    call("weft-compile", EXAMPLES / "matmul.mlir", "--target", target, "-o", bundle)
    assert "match" in call("weft-run", bundle, "--check", *["random:4096x4096"] * 3)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize(
    ("size", "orders", "variant"),
    [
        ((520, 264, 328), "CFC", "a row-major, b column-major, c row-major"),
        ((520, 264, 328), "FCC", "a column-major, b row-major, c row-major"),
        ((520, 264, 328), "FFC", "a column-major, b column-major, c row-major"),
        ((520, 264, 328), "CCF", "a row-major, b row-major"),
        ((520, 263, 328), "CFC", "a row-major, b column-major"),
        ((130, 258, 1638), "CCC", "a row-major (4-byte rows), b row-major (4-byte rows)"),
        ((129, 263, 77), "FFF", "general"),
    ],
    ids=str,
)
def test_layouts_select_variants(target, size, orders, variant):
    assert check_example(EXAMPLES / "matmul.mlir", target, "bf16", size, orders).variant == variant


@pytest.mark.vulkan
@pytest.mark.parametrize("type_", ["f32", "f16"])
@pytest.mark.parametrize("size", SIZES[:-1], ids=str)
def test_mali_example(type_, size):
    kernel = EXAMPLES / "mali" / f"matmul_{type_}.mlir"
    check_example(kernel, "mali-g610", type_, size, limit=3 if type_ == "f32" else 1)


@pytest.mark.vulkan
@pytest.mark.parametrize("type_", ["f32", "f16"])
def test_largest_mali_example(type_):
    """Lavapipe takes long over this, so a bundle that has passed is not run again."""
    bundle = build_bundle(EXAMPLES / "mali" / f"matmul_{type_}.mlir", "mali-g610", "fastest")
    device = call("weft-profile", "--device", "vulkan").encode()
    record = record_of_passing(bundle, device, str(SIZES[-1]).encode())
    if not record.exists():
        test_mali_example(type_, SIZES[-1])
        record.touch()


@pytest.mark.vulkan
@pytest.mark.parametrize("orders", ["CFC", "FCC", "FFF"])
def test_mali_layouts(orders):
    kernel = EXAMPLES / "mali" / "matmul_f16.mlir"
    check_example(kernel, "mali-g610", "f16", (72, 136, 40), orders)


@pytest.mark.vulkan
@pytest.mark.parametrize("vector_bits", [128, 256, 512])
def test_any_subgroup_size(vector_bits, monkeypatch):
    monkeypatch.setenv("LP_NATIVE_VECTOR_WIDTH", str(vector_bits))
    check_example(EXAMPLES / "mali" / "matmul_f32.mlir", "mali-g610", "f32", (40, 72, 20))


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("kernel", [*GROUP_SHAPES, *WARP_SHAPES, *FMA_SHAPES], ids=str)
@pytest.mark.parametrize(
    ("size", "orders"),
    [((2064, 2320, 400), "CCC"), ((272, 528, 336), "FFC"), ((131, 77, 201), "CCC")],
    ids=["rows", "columns", "odd"],
)
def test_variations(target, kernel, size, orders):
    kernel.check(target, *size, orders)


@pytest.mark.vulkan
@pytest.mark.parametrize("kernel", MALI_SHAPES, ids=str)
@pytest.mark.parametrize("size", [(80, 112, 48), (35, 21, 19)], ids=str)
def test_variations_on_mali(kernel, size):
    kernel.check("mali-g610", *size)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("trips", range(1, 10))
def test_fewer_trips_than_stages(target, trips):
    # More tiles than SMs, so that persistent blocks carry their stages over.
    Matmul(64, 64, 32).check(target, 1088, 1088, 32 * trips)


@pytest.mark.parametrize("target", TARGETS)
def test_depth_that_fits_no_instruction(target):
    ones = np.ones((64, 64), DTYPES["f16"])
    arguments = [ones[:, :24].copy(), ones[:24], np.zeros(64, np.float32)]
    result = run(Matmul(64, 64, 24).text(), target, *arguments, Out(poisoned((64, 64), "f32")))
    assert (result.outputs[0] == 24).all()
