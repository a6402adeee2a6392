"""Ordinary kernels get a good plan, or a remark that says what to change."""

import re
import shutil

import numpy as np
import pytest
from kernels import integers
from numpy.testing import assert_array_equal

import weft
from weft import f16, f32
from weft.experimental import pin

MATRIX = weft.ArrayType(f16, 2)
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")


@weft.kernel
def add_product(a, b, c, *, pins=()):
    pin(**dict(pins))
    for m, n in weft.tiles(c.shape, (128, 128)):
        sums = c.load((m, n), (128, 128)).to(f32)
        for k in range(0, a.shape[1], 64):
            sums += a.load((m, k), (128, 64)) @ b.load((k, n), (64, 128))
        c.store((m, n), sums.to(f16))


@weft.kernel
def perceptron(x, first, second, out, *, multicast=None):
    pin(multicast=multicast)
    for m in weft.tiles(x.shape[0], 128):
        rows, sums = x.load((m, 0), (128, 128)), weft.zeros((128, 128), f32)
        for h in range(0, first.shape[1], 64):
            hidden = weft.maximum(rows @ first.load((0, h), (128, 64)), 0)
            sums += hidden.to(f16) @ second.load((h, 0), (64, 128))
        out.store((m, 0), sums.to(f16))


def explain_product(target, **pins):
    return add_product.explain(MATRIX, MATRIX, MATRIX, target=target, pins=tuple(pins.items()))


@needs_ptxas
def test_sums_that_start_from_memory_get_threads_enough():
    assert " 0 bytes of spills" in explain_product("sm_80")


@needs_ptxas
def test_pinned_blocks_keep_to_their_registers():
    report = explain_product("sm_80", resident_blocks=2, threads=256)
    assert int(re.search(r"(\d+) registers and", report)[1]) <= 128


def test_remarks_name_the_real_cause():
    assert "because the kernel reads the array too" in explain_product("sm_90a")
    assert "pin `threads` to 128 for each 64 rows" in explain_product("sm_90a", threads=96)


def test_a_sum_across_warps_in_each_step_is_remarked_on():
    @weft.kernel
    def add_rows(x, out, *, is_late):
        sums = weft.zeros((16, 256) if is_late else 256, f32)
        for m in range(0, x.shape[0], 16):
            rows = x.load((m, 0), (16, 256)).to(f32)
            sums += rows if is_late else rows.sum(0)
        out.store((0, 0), (sums.sum(0) if is_late else sums).to(f16))

    for is_late in False, True:
        report = add_rows.explain(MATRIX, MATRIX, target="sm_90a", is_late=is_late)
        assert ("sum it after the loop" in report) != is_late


def test_a_chain_of_products_keeps_its_stages_and_shares_its_weights():
    report = perceptron.explain(*[MATRIX] * 4, target="sm_90a")
    assert "load first: by TMA, in 5 stages, once for a pair of blocks" in report
    assert "store out: by TMA" in report


@pytest.mark.cuda
@pytest.mark.hopper
@pytest.mark.parametrize("rows", [500, 384, 128 * 270])
def test_blocks_pair_along_a_single_dimension(rows):
    shapes = (rows, 128), (128, 200), (200, 128)
    x, first, second = (np.sign(integers(*shape)).astype(np.float16) for shape in shapes)
    out = np.zeros_like(x)
    perceptron(x, first, second, out, multicast=2, device="cuda")
    exact = np.maximum(x.astype("f4") @ first.astype("f4"), 0) @ second.astype("f4")
    assert_array_equal(out, exact.astype(np.float16))


@pytest.mark.parametrize("shift", [0, 37, -70, 2**31 - 1, -(2**31)])
def test_a_mask_is_right_whatever_its_limit(shift, device):
    @weft.kernel
    def hide(limits, out):
        rows, columns = (weft.arange(n, dtype=weft.i32) for n in (32, 64))
        is_seen = (columns - rows[:, None] < limits[0]) & (columns != limits[0])
        out.store((0, 0), weft.where(is_seen, out.load((0, 0), (32, 64)), -1.0))

    out, columns = np.ones((32, 64), np.float32), np.arange(64)
    hide(np.int32([shift]), out, device=device)
    is_seen = (columns - np.arange(32)[:, None] < shift) & (columns != shift)
    assert_array_equal(out, np.where(is_seen, 1, -1))


@weft.kernel
def scale_steps(a, scales, b, c):
    for m, n in weft.tiles(c.shape, (128, 64)):
        sums = weft.zeros((128, 64), f32)
        for k in range(0, a.shape[1], 64):
            part = a.load((m, k), (128, 64)) @ b.load((k, n), (64, 64))
            sums += part * scales.load((m, k // 64), (128, 1))
        c.store((m, n), sums)


@pytest.mark.parametrize(("order", "transport"), [("F", "by TMA"), ("C", "prefetched")])
def test_a_contiguous_column_of_scales_goes_with_the_operands(gpu, order, transport):
    a, b = integers(200, 448, dtype=np.float16), integers(448, 72, dtype=np.float16)
    scales = np.asarray(integers(200, 7), order=order)
    c = np.empty((200, 72), np.float32)
    assert f"load scales: {transport}" in scale_steps.explain(a, scales, b, c, target="sm_90a")
    scale_steps(a, scales, b, c, device=gpu)
    assert_array_equal(c, a * scales.repeat(64, 1) @ b)
