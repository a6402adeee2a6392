"""Chains of products whose operands don't fit shared memory all at once."""

import numpy as np
import pytest
from harness import (
    NVIDIA_TARGETS,
    Out,
    assemble,
    assert_equal,
    compile_to,
    poisoned,
    run,
    small_integers,
)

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


def peeled():
    """A first trip, a loop and perhaps a last trip, whose operands take 96 KiB each."""
    a, b, sums = "tensor<128x128xf16>", "tensor<128x256xf16>", "tensor<128x256xf32>"

    def trip(name, k, start):
        return f"""
        %x{name} = tile.load %a[%c0, {k}] : memref<?x?xf16> -> {a}
        %y{name} = tile.load %b[{k}, %c0] : memref<?x?xf16> -> {b}
        %{name} = tile.mma %x{name}, %y{name}, {start} : {a}, {b}, {sums}"""

    return f"""
    tile.kernel @k(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %c: memref<?x?xf32>, %end: index) {{
      %c0 = arith.constant 0 : index
      %step = arith.constant 128 : index
      %zero = arith.constant dense<0.0> : {sums}
      {trip("first", "%c0", "%zero")}
      %most = scf.for %k = %step to %end step %step iter_args(%sum = %first) -> {sums} {{
        {trip("next", "%k", "%sum")}
        scf.yield %next : {sums}
      }}
      %K = memref.dim %b, %c0 : memref<?x?xf16>
      %goes_on = arith.cmpi slt, %end, %K : index
      %all = scf.if %goes_on -> {sums} {{
        {trip("last", "%end", "%most")}
        scf.yield %last : {sums}
      }} else {{
        scf.yield %most : {sums}
      }}
      tile.store %all, %c[%c0, %c0] : {sums}, memref<?x?xf32>
    }}"""


def test_peeled_trips_take_turns_with_the_loop():
    assert "wgmma" in compile_to(peeled(), "sm_90a", "--variant=fastest", "--emit=ptx", "-o", "-")


@pytest.mark.parametrize("target", ["cpu", *NVIDIA_TARGETS])
def test_peeled_trips_add_up(target):
    a, b = small_integers((128, 688), "f16"), small_integers((688, 256), "f16")
    result = run(peeled(), target, a, b, Out(poisoned((128, 256), "f32")), 640, check=False)
    assert_equal(result.outputs[0], np.float32(a) @ np.float32(b))
