"""Which variant each kind of view takes. `--check` also sees that nothing around a view changes."""

import re

import pytest
from harness import TARGETS, report, run

FMA = """
!a = memref<?x?xf16, strided<[?, ?], offset: ?>>
!b = memref<?x?xi8, strided<[?, ?], offset: ?>>
!c = memref<?x?xf32, strided<[?, ?], offset: ?>>
tile.kernel @fma(%a: !a, %b: !b, %c: !c, %out: !a) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %out, %c0 : !a
  %columns = memref.dim %out, %c1 : !a
  scf.forall (%i, %j) = (0, 0) to (%rows, %columns) step (16, 64) {
    %x = tile.load %a[%i, %j] : !a -> tensor<16x64xf16>
    %y = tile.load %b[%i, %j] : !b -> tensor<16x64xi8>
    %z = tile.load %c[%i, %j] : !c -> tensor<16x64xf32>
    %d = tile.fma %x, %y, %z
      : tensor<16x64xf16>, tensor<16x64xi8>, tensor<16x64xf32> -> tensor<16x64xf16>
    tile.store %d, %out[%i, %j] : tensor<16x64xf16>, !a
  }
}"""

# The columns, the strides and offset of each array, and the variant.
CASES = {
    "dense": (80, "80,1 96,1 0,1 88,1+8", 0),
    "scalar_offset_column": (80, "0,0+3 80,1+1 1,0 80,1", 1),
    "ragged": (77, "-77,1+5 79,1+15 77,1+3 80,1", 1),
    "transposed": (80, "1,49+1 0,0 80,1 80,1", 2),
    "transposed_output": (80, "80,1 80,1 80,1 1,48", 5),
    "general": (77, "-1,48 2,200 77,1 79,1+1", 7),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("columns", "views", "variant"), CASES.values(), ids=CASES)
def test_views(target, columns, views, variant):
    result = run(FMA, target, *(f"random:45x{columns}:{view}" for view in views.split()))
    assert int(re.search(r"variant (\d+)", result.log)[1]) == variant


@pytest.mark.parametrize("variant", [2, 3, 4, 5])
def test_only_the_transposed_array_crosses_shared_memory(variant):
    assert report(FMA, "sm_90a", variant).count("conversion: through shared memory") == 1
