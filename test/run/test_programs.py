"""A `tile.program` launches its kernels in order, and its caller sees one kernel."""

import subprocess

import numpy as np
import pytest
from harness import TARGETS, Out, assert_equal, call, poisoned, run, small_integers

KERNELS = """
!vector = memref<?xi32>
tile.kernel @add_reversed(%from: !vector, %to: !vector, %amount: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = memref.dim %from, %c0 : !vector
  %to_size = memref.dim %to, %c0 : !vector
  %same = arith.cmpi eq, %size, %to_size : index
  cf.assert %same, "the sizes differ"
  %last = arith.subi %size, %c1 : index
  %addend = arith.index_cast %amount : index to i32
  scf.forall (%i) in (%size) {
    %mirror = arith.subi %last, %i : index
    %x = tile.load %from[%mirror] : !vector -> i32
    %sum = arith.addi %x, %addend : i32
    tile.store %sum, %to[%i] : i32, !vector
  }
}
tile.kernel @fold(%from: memref<?x2xi32>, %to: !vector) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %from, %c0 : memref<?x2xi32>
  scf.forall (%i) in (%rows) {
    %row = tile.load %from[%i, %c0] : memref<?x2xi32> -> tensor<2xi32>
    tile.atomic addi %row, %to[%c0] : tensor<2xi32>, !vector[index]
  }
}
"""
# The first and third temporaries share memory, and %y is read after it is written.
CHAIN = """
tile.program @chain(%x: !vector, %y: !vector, %z: !vector) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %size = memref.dim %x, %c0 : !vector
  %half = arith.divui %size, %c2 : index
  %a = tile.temporary(%size) : !vector
  %b = tile.temporary(%size) : !vector
  %c = tile.temporary(%size) : !vector
  %pairs = tile.alias %c(%half) : !vector -> memref<?x2xi32>
  tile.launch @add_reversed(%x, %a, %c2) : !vector, !vector, index
  tile.launch @add_reversed(%a, %b, %half) : !vector, !vector, index
  tile.launch @add_reversed(%b, %c, %c0) : !vector, !vector, index
  tile.launch @fold(%pairs, %y) : memref<?x2xi32>, !vector
  tile.launch @add_reversed(%y, %z, %c0) : !vector, !vector, index
}
"""


def check_chain(source, target):
    x, y = small_integers((38,), "i32", limit=99), np.array([5, 7], np.int32)
    result = run(source, target, x, Out(y), Out(poisoned((2,), "i32")))
    sums = y + (x[::-1] + 2 + 19).reshape(-1, 2).sum(0)
    assert_equal(result.outputs[0], sums)
    assert_equal(result.outputs[1], sums[::-1])


def test_on_the_reference():
    check_chain(KERNELS + CHAIN, "cpu")


@pytest.mark.parametrize("target", TARGETS)
def test_from_a_bundle(target, tmp_path):
    source, bundle = tmp_path / "chain.mlir", tmp_path / "chain.weft"
    source.write_text(KERNELS + CHAIN)
    call("weft-compile", source, "--target", target, "-o", bundle)
    check_chain(bundle, target)


@pytest.mark.parametrize(
    ("program", "shapes", "message"),
    [
        (CHAIN, "38 2 3", "kernel 'chain': the sizes differ; argument 1 ('y') has shape [2]"),
        (CHAIN, "37 2 2", "an array must keep its number of elements"),
        (
            CHAIN.replace("(%a, %b,", "(%a, %a,"),
            "2 2 2",
            "passes one array for 'from' and for 'to'",
        ),
        (CHAIN.replace("%z: !vector", "%z: !vector {tile.constant}"), "2 2 2", "writes 'z'"),
    ],
)
def test_refusals(program, shapes, message):
    words = ["weft-run", "-", "--device", "cpu", *(f"random:{s}" for s in shapes.split())]
    result = subprocess.run(words, input=KERNELS + program, capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_tickets_in_any_order_pass_the_check(target, monkeypatch):
    """The second launch overwrites what the first wrote."""
    monkeypatch.setenv("LP_NUM_THREADS", "4")
    text = """
    !vector = memref<?xi32>
    tile.kernel @take(%tickets: !vector, %count: memref<1xi32>) {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %size = memref.dim %tickets, %c0 : !vector
      scf.forall (%i) in (%size) {
        %ticket = tile.atomic addi %one, %count[%c0] : i32, memref<1xi32>[index] -> i32
        tile.store %ticket, %tickets[%i] : i32, !vector
      }
    }
    tile.program @twice(%tickets: !vector, %first: memref<1xi32>, %second: memref<1xi32>) {
      tile.launch @take(%tickets, %first) : !vector, memref<1xi32>
      tile.launch @take(%tickets, %second) : !vector, memref<1xi32>
    }"""
    counts = [Out(np.int32([0])) for _ in range(2)]
    tickets, *_ = run(text, target, Out(poisoned((20_000,), "i32")), *counts).outputs
    assert_equal(np.sort(tickets), np.arange(20_000))
