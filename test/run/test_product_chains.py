"""Chains of products whose operands don't fit shared memory all at once."""

import numpy as np
import pytest
from harness import NVIDIA_TARGETS, Out, assemble, assert_equal, poisoned, run

ROWS, WIDTH, LINKS = 64, 128, 10


def chain():
    """Multiplies by each of `LINKS` matrices in turn, which take 32 KiB each."""
    tile, weight = f"tensor<{ROWS}x{WIDTH}xf16>", f"tensor<{WIDTH}x{WIDTH}xf16>"
    sums, array = f"tensor<{ROWS}x{WIDTH}xf32>", f"memref<?x{WIDTH}xf16>"
    links = "".join(
        f"""
        %at{n} = arith.constant {n * WIDTH} : index
        %w{n} = tile.load %w[%at{n}, %c0] : {array} -> {weight}
        %s{n} = tile.mma %t{n}, %w{n}, %zero : {tile}, {weight}, {sums}
        %t{n + 1} = arith.truncf %s{n} : {sums} to {tile}"""
        for n in range(LINKS)
    )
    return f"""
    tile.kernel @chain(%x: {array}, %w: {array}, %y: {array}) {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant dense<0.0> : {sums}
      %rows = memref.dim %y, %c0 : {array}
      scf.forall (%i) = (0) to (%rows) step ({ROWS}) {{
        %t0 = tile.load %x[%i, %c0] : {array} -> {tile}
        {links}
        tile.store %t{LINKS}, %y[%i, %c0] : {tile}, {array}
      }}
    }}"""


@pytest.mark.parametrize(("target", "instruction"), [("sm_80", "ldmatrix"), ("sm_90a", "wgmma")])
def test_operands_take_turns_in_shared_memory(target, instruction):
    ptx, _ = assemble(chain(), target)
    assert instruction in ptx
    assert "cp.async.cg" in ptx


@pytest.mark.parametrize("target", ["cpu", *NVIDIA_TARGETS])
def test_each_product_reads_its_own_operand(target):
    """Permutations keep the values exact. There are more tiles than blocks."""
    random = np.random.default_rng(0)
    rows = 100 if target == "cpu" else 600 * ROWS + 5
    x = expected = random.integers(-999, 999, (rows, WIDTH)).astype(np.float16)
    orders = [random.permutation(WIDTH) for _ in range(LINKS)]
    for order in orders:
        expected = expected[:, order]
    w = np.concatenate([np.eye(WIDTH, dtype=np.float16)[:, order] for order in orders])
    result = run(
        chain(), target, x, np.ascontiguousarray(w), Out(poisoned(x.shape, "f16")), check=False
    )
    assert_equal(result.outputs[0], expected)
