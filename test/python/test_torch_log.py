"""Kernels with a log, which is a workspace, on PyTorch's streams and allocator."""

import pytest

import weft

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.cuda

COUNT = """
tile.kernel @count(%x: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %size = memref.dim %x, %c0 : memref<?xi32>
  scf.forall (%i) in (%size) {
    %value = tile.load %x[%i] : memref<?xi32> -> i32
    %positive = arith.cmpi sge, %value, %one : i32
    cf.assert %positive, "all are positive"
    %next = arith.addi %value, %one : i32
    tile.store %next, %x[%i] : i32, memref<?xi32>
  }
}
"""


def test_a_failed_assertion_runs_once_and_leaves_the_device_usable():
    count = weft.compile(COUNT)
    x = torch.tensor([3, 0], dtype=torch.int32, device="cuda")
    count(x[:1])
    with pytest.raises(AssertionError, match="all are positive"):
        count(x)
    assert x.tolist() == [5, 1]
    with torch.cuda.stream(torch.cuda.Stream()):
        count(x)
    assert x.tolist() == [6, 2]


def test_a_capture_refuses_the_call_and_goes_on():
    count = weft.compile(COUNT)
    x = torch.ones(4, dtype=torch.int32, device="cuda")
    count(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="while a CUDA graph is captured"):
            count(x)
        x *= 3
    graph.replay()
    assert x.tolist() == [6] * 4
