"""Products in cooperative matrices: on a recent lavapipe, or else on the Vulkan device present."""

import numpy as np
import pytest
from harness import Out, assert_equal, call, compile_to, run, small_integers
from mali_tools import recent_vulkan, validated_lavapipe
from matmul_kernels import Matmul

pytestmark = pytest.mark.vulkan


@pytest.fixture
def target(monkeypatch):
    """The device's description of itself. Whatever the validation layer says fails the test."""
    for name, value in validated_lavapipe().items():
        monkeypatch.setenv(name, value)
    text = call("weft-profile", "--device", "vulkan")
    if "cooperative_matrices=" not in text:
        assert not recent_vulkan(), text
        pytest.skip("needs a device with cooperative matrices")
    return text.split("target ")[1].split()[0]


def assert_cooperative(kernel, target, log):
    assert "Validation" not in log, log
    text = compile_to(kernel, target, "--emit", "reflection", "-o", "-")
    assert "cooperativeMatrix" in text


@pytest.mark.parametrize(
    ("kernel", "size"),
    [
        (Matmul(64, 64, 32), (100, 136, 72)),
        (Matmul(32, 48, 16, sum_type="f16", out_type="f16", transposed="b"), (35, 50, 19)),
        (Matmul(48, 16, 32, computed="a", bias_relu=True), (50, 17, 0)),
        (Matmul(32, 32, 64, "i8", "i32", "i32"), (33, 40, 130)),
    ],
    ids=str,
)
def test_matmul(target, kernel, size):
    assert_cooperative(kernel.text(), target, kernel.check(target, *size).log)


CHAIN = """
!in = memref<?x?x{element}>
!tile = tensor<32x32x{element}>
!sums = tensor<32x32x{total}>
tile.kernel @chain(%a: !in {argument}, %c: memref<?x?x{total}>, %trips: index)
    attributes {{tile.threads = 96}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tile.load %a[%c0, %c0] : !in -> !tile
  %y = tile.load %a[%c1, %c0] : !in -> !tile
  %old = tile.load %c[%c0, %c0] : memref<?x?x{total}> -> !sums
  %new = scf.for %i = %c0 to %trips step %c1 iter_args(%outer = %old) -> !sums {{
    %inner = scf.for %j = %c0 to %trips step %c1 iter_args(%acc = %outer) -> !sums {{
      %once = tile.mma {sign} %x, {sign} %y, %acc : !tile, !tile, !sums
      %twice = tile.mma {sign} %y, {sign} %x, %once : !tile, !tile, !sums
      scf.yield %twice : !sums
    }}
    %doubled = arith.{add} %inner, %inner : !sums
    scf.yield %doubled : !sums
  }}
  tile.store %new, %c[%c0, %c0] : !sums, memref<?x?x{total}>
}}"""
CHAINS = {
    "f16": {"element": "f16", "total": "f32", "add": "addf", "argument": "", "sign": ""},
    "u8": {
        "element": "i8",
        "total": "i32",
        "add": "addi",
        "argument": "{tile.unsigned}",
        "sign": "unsigned",
    },
}


@pytest.mark.parametrize("type_", CHAINS)
def test_sums_that_come_from_memory_and_meet_other_ops(target, type_):
    """With 96 threads, some subgroups have no matrices of their own."""
    kernel, total = CHAIN.format(**CHAINS[type_]), CHAINS[type_]["total"]
    a, c = small_integers((33, 32), type_, 1), small_integers((32, 32), total, 2)
    result = run(kernel, target, a, Out(c), 2)
    x, y = a[:32].astype(np.float64), a[1:].astype(np.float64)
    step = 2 * (x @ y + y @ x)
    assert_equal(result.outputs[0], 2 * (2 * (c + step) + step))
    assert_cooperative(kernel, target, result.log)


def test_other_shapes_take_fmas(target):
    assert "Validation" not in Matmul(20, 12, 6).check(target, 30, 20, 10).log


@pytest.mark.skipif(not recent_vulkan(), reason="needs a recent spirv-val")
@pytest.mark.parametrize("shape", ["16x16x16.f16.f16.f32", "16x8x16.f16.f16.f32"])
def test_shapes_of_larger_devices_are_valid(shape, tmp_path):
    target = f"vulkan+subgroup_size=32+cooperative_matrices={shape}"
    compile_to(Matmul(64, 64, 32).text(), target, "--emit", "spirv", "-o", tmp_path / "code")
    validator = recent_vulkan() / "bin" / "spirv-val"
    assert call(validator, "--target-env", "vulkan1.1", tmp_path / "code") == ""
    assert "OpCooperativeMatrixMulAddKHR" in call(
        validator.with_name("spirv-dis"), tmp_path / "code"
    )
