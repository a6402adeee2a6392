"""A quick slice of what fuzz_kernels.py runs at length."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from differential.ir import walk
from differential.runner import Runner, call
from harness import DTYPES, EXAMPLES, NVIDIA_TARGETS, TARGETS, Out, poisoned, run


def assert_all_pass(runner, seeds):
    for seed in seeds:
        outcome = runner.run(runner.generate(seed))
        assert not outcome.fault, f"seed {seed} on {runner.target}:\n{outcome.log}"


def test_kernels_are_valid_and_tightly_bounded():
    runner = Runner("cpu")
    outcomes = [runner.run(runner.generate(seed)) for seed in range(0, 40, 2)]
    assert [outcome.log for outcome in outcomes if outcome.fault] == []
    checked, unbounded = map(sum, zip(*(x.count_elements() for x in outcomes), strict=True))
    assert unbounded < checked / 20


@pytest.mark.vulkan
def test_kernels_match_on_vulkan():
    assert_all_pass(Runner("mali-g610"), range(8))


@pytest.mark.parametrize(("target", "variant"), [("sm_80", "general"), ("sm_90a", "fastest")])
def test_kernels_pass_ptxas(target, variant):
    assert_all_pass(Runner(target, variant=variant), range(10, 16, 2))


@pytest.mark.parametrize("target", TARGETS)
def test_fitted_variants_match(target):
    assert_all_pass(Runner(target, fits=True), range(20, 26 if target.startswith("mali") else 60))


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_is_fitted_to_its_call(target):
    arrays = "random:40x24:26,1", "random:24x32:1,24", "random:40x32:1,40"
    flags = "--target", target, "--fit", "--check"
    outcome = call("weft-run", EXAMPLES / "mali" / "matmul_f16.mlir", *flags, *arrays)
    assert not outcome.fault, outcome.log
    assert "(a row-major (4-byte rows), b column-major, c column-major)" in outcome.log


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
def test_kernels_match_on_cuda(target):
    assert_all_pass(Runner(target), range(20))


NESTED = "memref<?xf32, #tile.layout<((2,?)):((?,?))>>"


@pytest.mark.parametrize("target", TARGETS)
def test_a_constant_negative_subscript_of_a_nested_layout_is_outside(target):
    kernel = f"""tile.kernel @f(%x: {NESTED}, %out: memref<1xf32>) {{
      %0 = arith.constant 0 : index
      %pad = arith.constant 9.0 : f32
      %at = arith.constant dense<-1> : tensor<1xi32>
      %t = tile.gather %x[%at] padding %pad : {NESTED}[tensor<1xi32>] -> tensor<1xf32>
      tile.store %t, %out[%0] : tensor<1xf32>, memref<1xf32>
    }}"""
    assert run(kernel, target, "random:3x2", Out(poisoned(1, "f32"))).outputs[0] == 9


def patch(bundle, old, new):
    """A checksum of the rest ends the header."""
    code = bundle.read_bytes()
    rest = code[20:].replace(old, new)
    bundle.write_bytes(code[:16] + zlib.crc32(rest).to_bytes(4, "little") + rest)


@dataclass(frozen=True)
class Miscompiler(Runner):
    """Turns each float subtraction in a kernel's SPIR-V into an addition."""

    def commands(self, kernel, path):
        bundle = path.with_suffix(".weft")
        flags = ["--target", self.target, "--variant", "general", "-o", bundle]
        if not call("weft-compile", path, *flags).fault:
            # The first word of OpFSub, and of OpFAdd.
            patch(bundle, bytes([131, 0, 5, 0]), bytes([129, 0, 5, 0]))
        return [["weft-run", bundle, "--check", *kernel.words]]


@pytest.mark.vulkan
def test_a_planted_miscompile_is_caught_and_shrunk():
    runner = Miscompiler("mali-g610")
    candidates = (kernel for kernel in map(runner.generate, range(1000)) if len(kernel.body) < 25)
    kernel = next(k for k in candidates if "arith.subf" in str(k) and runner.run(k).fault)
    assert runner.run(kernel).fault == "a wrong result"
    assert not Runner("mali-g610").run(kernel).fault

    small = runner.shrink(kernel, "a wrong result")
    ops = {statement.parts[0].split()[0] for statement in walk(small.body)}
    assert ops <= {"arith.constant", "arith.muli", "tile.load", "arith.subf", "tile.store"}
    assert "arith.subf" in ops


@pytest.mark.vulkan
def test_a_resident_process_goes_on_after_a_failure():
    pytest.importorskip("weft")
    right = Runner("mali-g610", is_resident=True)
    kernel = next(k for k in map(right.generate, range(1000)) if len(k.body) < 25)
    assert replace(right, timeout=0).run(kernel).fault == "a hang"
    assert replace(right, target="mali-g0").run(kernel).fault.startswith("status 1: error: ")
    assert [right.run(kernel) for _ in range(2)] == [Runner("mali-g610").run(kernel)] * 2


LONG_PRODUCT = """tile.kernel @f(%a: memref<2x?xf32>, %b: memref<?x2xf32>, %c: memref<2x2xf32>) {
  %0 = arith.constant 0 : index
  %step = arith.constant 16 : index
  %K = arith.constant 60000 : index
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %sums = scf.for %k = %0 to %K step %step iter_args(%acc = %zeros) -> tensor<2x2xf32> {
    %x = tile.load %a[%0, %k] : memref<2x?xf32> -> tensor<2x16xf32>
    %y = tile.load %b[%k, %0] : memref<?x2xf32> -> tensor<16x2xf32>
    %next = tile.mma %x, %y, %acc : tensor<2x16xf32>, tensor<16x2xf32>, tensor<2x2xf32>
    scf.yield %next : tensor<2x2xf32>
  }
  tile.store %sums, %c[%0, %0] : tensor<2x2xf32>, memref<2x2xf32>
}"""


@pytest.mark.vulkan
def test_a_long_product_that_is_cut_short_is_caught(tmp_path):
    source, bundle = tmp_path / "f.mlir", tmp_path / "f.weft"
    source.write_text(LONG_PRODUCT)
    assert not call("weft-compile", source, "--target", "mali-g610", "-o", bundle).fault
    words = "weft-run", bundle, "--check", "random:2x60000", "random:60000x2", "random:2x2"
    assert call(*words).count_elements() == (4, 0)
    # The shader's constant. The reference's source spells its own otherwise.
    patch(bundle, (60000).to_bytes(4, "little"), (45008).to_bytes(4, "little"))
    assert call(*words).fault == "a wrong result"


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("type_", ["f32", "f16", "bf16", "f8E4M3FN"])
@pytest.mark.parametrize("depth", [4096, 65536, 1 << 20])
@pytest.mark.parametrize("is_positive", [False, True])
def test_a_right_long_product_passes(target, type_, depth, is_positive):
    text = LONG_PRODUCT.replace("60000", str(depth)).replace("constant 16", "constant 64")
    for old, new in [("2x2xf32", "64x16xSUM"), ("xf32", f"x{type_}"), ("SUM", "f32")]:
        text = text.replace(old, new)
    for old, new in [("<2x16", "<64x64"), ("<16x2", "<64x16"), ("<2x?", "<64x?"), ("?x2", "?x16")]:
        text = text.replace(old, new)
    random = np.random.default_rng(0)
    a, b = (
        random.uniform(is_positive - 1, 1, shape).astype(DTYPES[type_])
        for shape in [(64, depth), (depth, 16)]
    )
    assert "1024 elements match" in run(text, target, a, b, Out(poisoned((64, 16), "f32"))).log
