"""Prints and assertions, which every device must report alike."""

import subprocess

import numpy as np
import pytest
from harness import TARGETS, Out, place, run

EVERYWHERE = [*TARGETS, "cpu"]


def attempt(kernel, target, folder, *arguments):
    """The lines that the kernel printed, and the error if the call failed."""
    words = []
    for number, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            np.save(folder / f"{number}.npy", argument)
            argument = f"in:{folder}/{number}.npy"
        words.append(str(argument))
    choice = "--device=cpu" if target == "cpu" else f"--target={target}"
    command = ["weft-run", place(kernel, folder), choice, *words]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == (1 if result.stderr else 0), result.stderr
    lines = [line for line in result.stdout.splitlines() if not line.startswith("ran ")]
    return lines, result.stderr


PRINTS = """
tile.kernel @show(%x: memref<?x3xf32>, %wide: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = memref.dim %x, %c0 : memref<?x3xf32>
  scf.for %turn = %c0 to %c2 step %c1 {
    tile.print "outside", %turn, %wide : index, i64
  }
  scf.forall (%i) = (0) to (%rows) step (2) {
    %t = tile.load %x[%i, %c0] : memref<?x3xf32> -> tensor<2x3xf32>
    %row = tile.load %x[%i, %c0] : memref<?x3xf32> -> tensor<3xf32>
    %half = arith.truncf %row : tensor<3xf32> to tensor<3xf16>
    %brain = arith.truncf %row : tensor<3xf32> to tensor<3xbf16>
    %bytes = arith.fptosi %row : tensor<3xf32> to tensor<3xi8>
    %longs = arith.extsi %bytes : tensor<3xi8> to tensor<3xi64>
    %zero = arith.constant dense<0.0> : tensor<3xf32>
    %signs = arith.cmpf olt, %row, %zero : tensor<3xf32>
    tile.print "tile", %i, %t : index, tensor<2x3xf32>
    tile.print "row", %half, %brain, %bytes, %longs, %signs
        : tensor<3xf16>, tensor<3xbf16>, tensor<3xi8>, tensor<3xi64>, tensor<3xi1>
  }
}
"""


@pytest.mark.parametrize("target", EVERYWHERE)
def test_prints_each_type_once(target, tmp_path):
    x = np.array([[1, -2.5, 3], [0.1, np.inf, np.nan], [-7, 8, 9]], np.float32)
    lines, error = attempt(PRINTS, target, tmp_path, x, -(2**40))
    assert not error
    assert sorted(lines) == [
        "outside 0 -1099511627776",
        "outside 1 -1099511627776",
        "row [-7, 8, 9] [-7, 8, 9] [-7, 8, 9] [-7, 8, 9] [true, false, false]",
        "row [1, -2.5, 3] [1, -2.5, 3] [1, -2, 3] [1, -2, 3] [false, true, false]",
        "tile 0 [[1, -2.5, 3], [0.1, inf, nan]]",
        "tile 2 [[-7, 8, 9], [0, 0, 0]]",
    ]


ASSERTS = """
tile.kernel @check(%x: memref<?xi32>, %limit: i32) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %sane = arith.cmpi sgt, %limit, %zero : i32
  cf.assert %sane, "the limit is positive"
  %size = memref.dim %x, %c0 : memref<?xi32>
  scf.forall (%i) in (%size) {
    %value = tile.load %x[%i] : memref<?xi32> -> i32
    %all = tile.broadcast %value : i32 -> tensor<4096xi32>
    tile.print "x", %all : tensor<4096xi32>
    %above = arith.cmpi sge, %value, %zero : i32
    cf.assert %above, "no value is negative"
    %below = arith.cmpi slt, %value, %limit : i32
    cf.assert %below, "all are below the limit"
  }
}
"""


@pytest.mark.parametrize("target", EVERYWHERE)
def test_reports_the_first_assertion_in_the_source(target, tmp_path):
    x = np.array([5, -1, 2], np.int32)
    lines, error = attempt(ASSERTS, target, tmp_path, x, 3)
    assert len(lines) == 3
    where = f"{tmp_path}/kernel.mlir:13:5"
    assert error == f"error: assertion failed: kernel 'check': no value is negative (at {where})\n"

    lines, error = attempt(ASSERTS, target, tmp_path, x, 0)
    assert not lines
    assert "the limit is positive; argument 1 ('limit') is 0" in error


@pytest.mark.parametrize("target", TARGETS)
def test_a_full_log_counts_what_it_drops_and_still_asserts(target, tmp_path):
    x = np.arange(300, dtype=np.int32)
    (*lines, last), error = attempt(ASSERTS, target, tmp_path, x, 299)
    assert len(set(lines)) == 2**20 // 4097 == 255
    assert set(lines) <= {f"x {[value] * 4096}" for value in range(300)}
    assert last == "(the log of 1048576 words is full; 45 more prints were dropped)"
    assert "all are below the limit" in error


PRODUCT = """
tile.kernel @product(%a: memref<?x?xf16>, %b: memref<?x?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %rows = memref.dim %a, %c0 : memref<?x?xf16>
  %depth = memref.dim %a, %c1 : memref<?x?xf16>
  %zero = arith.constant dense<0.0> : tensor<64x16xf32>
  tile.print "depth", %depth : index
  scf.forall (%m) = (0) to (%rows) step (64) {
    %sum = scf.for %k = %c0 to %depth step %c64 iter_args(%acc = %zero) -> tensor<64x16xf32> {
      %x = tile.load %a[%m, %k] : memref<?x?xf16> -> tensor<64x64xf16>
      %y = tile.load %b[%k, %c0] : memref<?x?xf16> -> tensor<64x16xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x64xf16>, tensor<64x16xf16>, tensor<64x16xf32>
      tile.print "step", %m, %k : index, index
      scf.yield %next : tensor<64x16xf32>
    }
    tile.print "sum", %sum : tensor<64x16xf32>
  }
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_prints_from_a_pipelined_product(target, tmp_path):
    random = np.random.default_rng(0)
    a, b = random.integers(1, 4, (128, 320)), random.integers(1, 4, (320, 16))
    lines, error = attempt(PRODUCT, target, tmp_path, a.astype(np.float16), b.astype(np.float16))
    assert not error
    expected = ["depth 320"]
    expected += [f"step {m} {k}" for m in (0, 64) for k in range(0, 320, 64)]
    expected += [f"sum {(a[m : m + 64] @ b).tolist()}" for m in (0, 64)]
    assert sorted(lines) == sorted(expected)


@pytest.mark.parametrize("target", EVERYWHERE)
def test_an_assertion_outside_an_empty_space(target):
    text = """tile.kernel @k(%flag: memref<i32>, %y: memref<?xi32>, %n: index) {
      %value = tile.load %flag[] : memref<i32> -> i32
      %isSet = arith.trunci %value : i32 to i1
      cf.assert %isSet, "the flag is clear"
      scf.forall (%i) in (%n) {
        tile.store %value, %y[%i] : i32, memref<?xi32>
      }
    }"""
    assert run(text, target, np.array(1, np.int32), Out(np.int32([7])), 0).outputs[0] == 7
    with pytest.raises(AssertionError, match="the flag is clear"):
        run(text, target, np.array(0, np.int32), Out(np.int32([7])), 0, check=False)
