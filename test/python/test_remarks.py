"""A load in a loop starts early or has a remark, and unaligned rows cause no spills."""

import re
import shutil

import numpy as np
import pytest
from kernels import integers
from numpy.testing import assert_array_equal

import weft
from weft import f16, f32

M, K, N = 77, 203, 45
MATRIX, SUMS = weft.ArrayType(f16, 2), weft.ArrayType(f32, 2)
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
targets = pytest.mark.parametrize("target", ["sm_90a", "sm_80"])


@weft.kernel
def one_product(x, w, out):
    for m, n in weft.tiles(out.shape, (128, 128)):
        sums = weft.zeros((128, 128), f32)
        for k in range(0, x.shape[1], 64):
            sums += x.load((m, k), (128, 64)) @ w.load((k, n), (64, 128))
        out.store((m, n), sums)


@weft.kernel
def three_products(x, u, v, w, out):
    for m, n in weft.tiles(out.shape, (128, 64)):
        a = b = c = weft.zeros((128, 64), f32)
        for k in range(0, x.shape[1], 64):
            left = x.load((m, k), (128, 64))
            a += left @ u.load((k, n), (64, 64))
            b += left @ v.load((k, n), (64, 64))
            c += left @ w.load((k, n), (64, 64))
        out.store((m, n), a * b + c)


@weft.kernel
def gathered_rows(x, ids, w, scales, out):
    for m, n in weft.tiles(out.shape, (128, 128)):
        rows, sums = ids.load(m, 128), weft.zeros((128, 128), f32)
        for k in range(0, x.shape[1], 64):
            left = x.gather((rows[:, None], k + weft.arange(64)))
            sums += (left @ w.load((k, n), (64, 128))) * scales.load((k // 64, n), (1, 128))
        out.store((m, n), sums)


def make_call(kernel):
    """Arguments whose rows have odd lengths, the result last, and what that should hold."""
    x, w = integers(M, K, dtype=np.float16), integers(K, N, dtype=np.float16)
    out, wide = np.empty((M, N), np.float32), x.astype(np.float32)
    if kernel is one_product:
        return (x, w, out), wide @ w
    if kernel is three_products:
        u, v = np.sign(w[::-1]), np.sign(w)
        return (x, u, v, w, out), (wide @ u) * (wide @ v) + wide @ w
    ids, scales = np.arange(M, dtype=np.int32) * 5 % M, integers(4, N)
    return (x, ids, w, scales, out), wide[ids] @ (w * scales.repeat(64, 0)[:K])


LOOP_READS = {
    "one": (one_product, {"x", "w"}),
    "three": (three_products, {"x", "u", "v", "w"}),
    "gathered": (gathered_rows, {"x", "w", "scales"}),
}


@pytest.mark.parametrize(("kernel", "arrays"), LOOP_READS.values(), ids=LOOP_READS)
class TestOddRows:
    @targets
    def test_each_load_is_early_or_remarked_on(self, kernel, arrays, target):
        report = kernel.explain(*make_call(kernel)[0], target=target)
        early = set(re.findall(r"(?:load|gather) (\w+): .*, in \d+ stages", report))
        late = set(re.findall(r"remark: (\w+) is not pipelined", report))
        assert early ^ late == arrays
        assert "pad its rows to a multiple of 16 bytes" in report

    @targets
    @needs_ptxas
    def test_nothing_spills(self, kernel, arrays, target):
        assert " 0 bytes of spills" in kernel.explain(*make_call(kernel)[0], target=target)

    def test_the_result_is_right(self, kernel, arrays, gpu):
        arguments, expected = make_call(kernel)
        kernel(*arguments, device=gpu)
        assert_array_equal(arguments[-1], expected)


@weft.kernel
def by_groups(x, w, scales, out):
    for m, n in weft.tiles(out.shape, (128, 64)):
        sums = weft.zeros((128, 64), f32)
        for group in range(scales.shape[0]):
            part = weft.zeros((128, 64), f32)
            for k in range(group * x.shape[0], (group + 1) * x.shape[0]):
                part += x.load((m, 64 * k), (128, 64)) @ w.load((64 * k, n), (64, 64))
            sums += part * scales.gather((group, 3 * (n + weft.arange(64))))
        out.store((m, n), sums)


@targets
def test_a_load_in_an_outer_loop(target):
    report = by_groups.explain(MATRIX, MATRIX, MATRIX, SUMS, target=target)
    assert re.findall(r"(\w+) is not pipelined, because a loop inside its own", report) == [
        "scales"
    ]


@targets
def test_a_load_in_a_loop_that_breaks(target):
    @weft.kernel
    def until_large(x, out):
        sums = weft.zeros(256, f32)
        for m in range(x.shape[0]):
            sums += x[m].load(0, 256)
            if sums.max() > 100:
                break
        out[0].store(0, sums)

    report = until_large.explain(MATRIX, SUMS, target=target)
    assert "x is not pipelined, because it is in a loop whose trips are not known" in report


def test_a_product_under_a_condition():
    @weft.kernel
    def sparse(x, w, out, period: int):
        for m, n in weft.tiles(out.shape, (128, 128)):
            sums = weft.zeros((128, 128), f32)
            for k in range(0, x.shape[1], 64):
                if k % period == 0:
                    sums += x.load((m, k), (128, 64)) @ w.load((k, n), (64, 128))
            out.store((m, n), sums)

    report = sparse.explain(MATRIX, MATRIX, SUMS, 192, target="sm_90a")
    assert "each iteration waits for its product, because it is under a condition" in report


def test_the_report_says_that_a_residual_comes_early():
    @weft.kernel
    def add_residual(x, w, residual, out):
        for m, n in weft.tiles(out.shape, (128, 128)):
            sums = weft.zeros((128, 128), f32)
            for k in range(0, x.shape[1], 64):
                sums += x.load((m, k), (128, 64)) @ w.load((k, n), (64, 128))
            out.store((m, n), sums + residual.load((m, n), (128, 128)))

    report = add_residual.explain(MATRIX, MATRIX, MATRIX, SUMS, target="sm_90a")
    assert re.findall(r"load (\w+): by TMA, during the main loop", report) == ["residual"]


def test_a_store_in_a_loop_is_no_missed_optimization():
    @weft.kernel
    def by_columns(x, w, out):
        for m in weft.tiles(out.shape[0], 128):
            left = x.load((m, 0), (128, 64))
            for n in range(0, out.shape[1], 128):
                out.store((m, n), (left @ w.load((0, n), (64, 128))).to(f16))

    report = by_columns.explain(MATRIX, MATRIX, MATRIX, target="sm_80")
    assert "conversion: through shared memory" in report
    assert "remark:" not in report


@weft.kernel
def linear_attention(q, k, v, out):
    """Takes the transpose of its keys as a right operand, and then as a left one."""
    state = weft.zeros((128, 64), f32)
    is_seen = weft.arange(64)[:, None] >= weft.arange(64)
    for t in range(0, q.shape[0], 64):
        queries, keys = q.load((t, 0), (64, 128)), k.load((t, 0), (64, 128))
        values = v.load((t, 0), (64, 64))
        scores = weft.where(is_seen, queries @ keys.T, 0).to(f16)
        out.store((t, 0), queries @ state.to(f16) + scores @ values)
        state += keys.T @ values


@needs_ptxas
@targets
def test_a_transpose_with_two_users_causes_no_spills(target):
    report = linear_attention.explain(MATRIX, MATRIX, MATRIX, SUMS, target=target)
    assert " 0 bytes of spills" in report


def test_a_transpose_with_two_users_is_right(quick_device):
    q, k, v = (np.sign(integers(200 + i, n))[:200] for i, n in enumerate((128, 128, 64)))
    out = np.empty((200, 64), np.float32)
    linear_attention(*(x.astype(np.float16) for x in (q, k, v)), out, device=quick_device)
    assert_array_equal(out, np.tril(q @ k.T) @ v)


@weft.kernel
def attention_backward(q, k, v, g, dk, dv):
    """The scores make two left operands, and must outlast the product between those."""
    keys, values = k.load((0, 0), (128, 64)), v.load((0, 0), (128, 64))
    by_keys, by_values = weft.zeros((128, 64), f32), weft.zeros((128, 64), f32)
    for m in range(0, q.shape[0], 64):
        queries, gradient = q.load((m, 0), (64, 64)), g.load((m, 0), (64, 64))
        p = weft.maximum(queries @ keys.T, 0)
        by_values += p.to(f16).T @ gradient
        by_keys += (p * (gradient @ values.T)).to(f16).T @ queries
    dk.store((0, 0), by_keys)
    dv.store((0, 0), by_values)


@needs_ptxas
@targets
def test_sums_that_make_two_operands_cause_no_spills(target):
    report = attention_backward.explain(*[MATRIX] * 4, SUMS, SUMS, target=target)
    assert " 0 bytes of spills" in report


def test_sums_that_make_two_operands_are_right(quick_device):
    q, k, v, g = (np.sign(integers(200 + i, 64))[:n] for i, n in enumerate((200, 128, 128, 200)))
    dk, dv = np.empty((2, 128, 64), np.float32)
    attention_backward(*(x.astype(np.float16) for x in (q, k, v, g)), dk, dv, device=quick_device)
    p = np.maximum(q @ k.T, 0)
    assert_array_equal(dv, p.T @ g)
    assert_array_equal(dk, (p * (g @ v.T)).T @ q)


@weft.kernel
def two_fields(x, codes, scales, out):
    """Each byte holds a weight of both products."""
    for m, n in weft.tiles(out.shape, (128, 128)):
        low, high = weft.zeros((128, 128), f32), weft.zeros((128, 128), f32)
        for k in range(0, x.shape[1], 64):
            rows, both = x.load((m, k), (128, 64)), codes.load((k, n), (64, 128))
            scale = scales.load((k // 64, n), (1, 128))
            low += rows @ (weft.lookup((-4, -2, -1, 0, 1, 2, 3, 4), both & 7, f16) * scale)
            high += rows @ (((both >> 3).to(f16) - 16) * scale)
        out.store((m, n), low * high)


@needs_ptxas
def test_few_warps_decode_the_same_weights():
    report = two_fields.explain(MATRIX, weft.ArrayType(weft.u8, 2), MATRIX, SUMS, target="sm_80")
    assert report.count("on 4x2 units") == 2
    assert " 0 bytes of spills" in report


def test_weights_that_several_warps_decode_are_right(quick_device):
    x, scales = np.sign(integers(M, K)), np.sign(integers(4, N))
    codes = np.random.default_rng(0).integers(0, 256, (K, N), np.uint8)
    out = np.empty((M, N), np.float32)
    two_fields(x.astype(np.float16), codes, scales.astype(np.float16), out, device=quick_device)
    scale = scales.repeat(64, 0)[:K]
    low = x @ (np.array([-4, -2, -1, 0, 1, 2, 3, 4])[codes & 7] * scale)
    assert_array_equal(out, low * (x @ (((codes >> 3) - 16.0) * scale)))
