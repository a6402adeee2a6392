"""A quick slice of what fuzz_kernels.py runs at length."""

import zlib
from dataclasses import dataclass

import pytest
from differential.ir import walk
from differential.runner import Runner, call
from harness import NVIDIA_TARGETS, TARGETS, Out, poisoned, run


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


@dataclass(frozen=True)
class Miscompiler(Runner):
    """Turns each float subtraction in a kernel's SPIR-V into an addition."""

    def commands(self, kernel, path):
        bundle = path.with_suffix(".weft")
        flags = ["--target", self.target, "--variant", "general", "-o", bundle]
        if not call("weft-compile", path, *flags).fault:
            # The first word of OpFSub, and of OpFAdd. A checksum of the rest ends the header.
            code = bundle.read_bytes()
            rest = code[20:].replace(bytes([131, 0, 5, 0]), bytes([129, 0, 5, 0]))
            bundle.write_bytes(code[:16] + zlib.crc32(rest).to_bytes(4, "little") + rest)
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
