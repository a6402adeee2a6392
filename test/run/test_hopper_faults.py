"""Right code that Hopper or its assembler once turned into wrong results."""

import re

import numpy as np
import pytest
from harness import HOPPER, Out, assemble, assert_equal, poisoned, run, small_integers
from matmul_kernels import Matmul
from packed_kernels import PackedMatmul

# ptxas unrolls the loop, and the rows that are left then become a constant in the load's mask.
UNROLLED_EDGE = """
tile.kernel @rows(%a: memref<8x2xi32>, %b: memref<6x?xi32>, %out: memref<8x64xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %two = arith.constant 2 : i32
  %zero = arith.constant dense<0> : tensor<8x64xi64>
  %sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%acc = %zero) -> tensor<8x64xi64> {
    %left = tile.load %a[%c0, %c0] : memref<8x2xi32> -> tensor<8x2xi32>
    %row = arith.muli %i, %c2 : index
    %right = tile.load %b[%row, %c2] padding %two : memref<6x?xi32> -> tensor<2x64xi32>
    %next = tile.mma %left, %right, %acc : tensor<8x2xi32>, tensor<2x64xi32>, tensor<8x64xi64>
    scf.yield %next : tensor<8x64xi64>
  }
  tile.store %sum, %out[%c0, %c0] : tensor<8x64xi64>, memref<8x64xi64>
}"""
READ_BY_THREADS = Matmul(7, 128, 128, "bf16", out_type="f16", transposed="b")
FENCED_RELEASE = r"fence\.proxy\.async[^;]*;\s*bar\.warp\.sync"


@pytest.mark.parametrize("target", [HOPPER])
def test_a_mask_that_unrolling_makes_constant(target):
    a, b = small_integers((8, 2), "i32"), small_integers((6, 259), "i32")
    result = run(UNROLLED_EDGE, target, a, b, Out(poisoned((8, 64), "i64")))
    assert_equal(result.outputs[0], a @ (b[:2, 2:66] + b[2:4, 2:66]).astype(np.int64))


def test_no_plain_difference_reaches_a_minimum():
    ptx, _ = assemble(UNROLLED_EDGE, "sm_90a", "general")
    compared = set(re.findall(r"%r\d+", " ".join(re.findall(r"\bmin\.s32.*", ptx))))
    assert compared & set(re.findall(r"mad\.lo\.s32\s+(%r\d+), %r\d+, -1,", ptx))
    assert not compared & set(re.findall(r"sub\.s32\s+(%r\d+),", ptx))


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("attempt", range(10))
def test_a_stage_is_not_refilled_under_a_read(target, attempt):
    READ_BY_THREADS.check(target, 1088 + 56 * attempt, 512, 400, "FFC")


def test_only_reads_that_no_product_waits_for_need_a_fence():
    assert re.search(FENCED_RELEASE, assemble(READ_BY_THREADS.text(), "sm_90a")[0])
    ptx, _ = assemble(PackedMatmul((16, 64, 256)).text, "sm_90a")
    assert "bar.warp.sync" in ptx
    assert not re.search(FENCED_RELEASE, ptx)
