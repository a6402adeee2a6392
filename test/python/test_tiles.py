"""Rearranging, reducing and indexing with tiles, against NumPy."""

import math

import numpy as np
import pytest
from kernels import integers
from numpy.testing import assert_array_equal

import weft


@weft.kernel
def flatten_results(x, row: int, out, *, f, shape):
    start = 0
    for result in f(x.load((0,) * x.ndim, shape), row, weft):
        out.store(start, result.to(out.dtype).reshape(-1))
        start += math.prod(result.shape)


def check(f, x, device, expected=None):
    """`f` takes a tile or an array, a number that is known only at run time, and its library."""
    expected = expected or f(x, 2, np)
    shapes = []

    def recording(*arguments):
        results = f(*arguments)
        shapes.extend([result.shape for result in results])
        return results

    out = np.full(sum(map(np.size, expected)), -99, np.float32)
    flatten_results(x, 2, out, f=recording, shape=x.shape, device=device)
    assert shapes == [np.shape(result) for result in expected]
    assert_array_equal(out, np.concatenate([np.ravel(result) for result in expected]))


def counting(*shape, dtype=np.float32):
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


def test_subscripts(device):
    def parts(t, i, _):
        first, *_, last = t
        fixed = t[1], t[-1, 2:], t[:, 3], t[1:4, :-2], t[3, 4], t[..., None, 1], t[None, :2, 0]
        return *fixed, t[:, 1::2], t[::3, ::4], t[i], t[:, i + 1], t[i, i], first + last

    check(parts, counting(5, 6), device)


def test_reshaping_and_joining(device):
    def joined(t, i, lib):
        outer = lib.arange(3)[:, None] * lib.arange(10, 0, -3) + lib.arange(1, 9, 2) + i
        wide = lib.concatenate([t, t[:, :1], -t], axis=-1)
        return t.reshape(4, -1).T, t.reshape((2, 3, 2))[:, 1], lib.concatenate((t, outer)), wide

    check(joined, counting(3, 4), device)


def test_parts_at_run_time_positions_and_constant_tiles(device):
    table = np.array([[1.5, -2], [math.inf, 4]])

    def parts(t, i, _):
        block = weft.full((2, 2), table, weft.f32)
        changed = t.insert((i, 3), block).insert((0, i), 7).insert((1, 0), t[i] * 2)
        return changed, t.extract((i, i), (2, 3)), weft.full((2, 3), [1, 2, 3], weft.u8)

    x = counting(3, 5)
    changed = x.copy()
    changed[2, 3:], changed[0, 2], changed[1] = table[0], 7, x[2] * 2
    check(parts, x, device, [changed, [x[2, 2:], [0, 0, 0]], [[1, 2, 3]] * 2])


def reductions(t, i, _):
    sums = t.sum(0), t.sum(-1, keepdims=True), t.sum(), t.cumsum(1), (t > 0).sum((1, 0))
    extremes = t.max(1), t.min(0, keepdims=True), (t > 2).max(1), (t > -3).min(0)
    return *sums, *extremes, t.argmax(1), t.argmin(0), t.argmax(keepdims=True)


def test_reductions_of_floats(device):
    x = integers(5, 12)
    x[1, 3] = x[1, 7] = np.nan
    check(reductions, x, device)


def test_reductions_of_bytes_widen_their_sums(device):
    check(
        lambda t, *_: (t.sum(), t.cumsum(0), t.max(), t.argmin()),
        250 - counting(48, dtype="u1"),
        device,
    )


def larger_magnitude(a, b):
    if abs(a) > abs(b) or (abs(a) == abs(b) and a > b):
        return a
    return b


def test_combiners_of_the_author(device):
    def combined(t, i, _):
        def compose(a1, b1, a2, b2):
            return a1 * a2, b1 * a2 + b2

        _, recurrence = weft.scan((weft.where(t < 0, -1.0, 1.0), t), 1, compose)
        latest = weft.scan(t, 0, lambda a, b: b if b != 0 else a, reverse=True)
        return weft.reduce(t, 1, larger_magnitude), recurrence, latest, t.cumsum(1, reverse=True)

    x = integers(4, 9)
    recurrence, latest = x.copy(), x.copy()
    for j in range(1, 9):
        recurrence[:, j] += recurrence[:, j - 1] * np.where(x[:, j] < 0, -1, 1)
    for i in (2, 1, 0):
        latest[i] = np.where(x[i] != 0, x[i], latest[i + 1])
    largest = [max(row, key=lambda a: (abs(a), a)) for row in x]
    check(combined, x, device, [largest, recurrence, latest, x[:, ::-1].cumsum(1)[:, ::-1]])


def test_conversions(device):
    def converted(t, *_):
        kinds = weft.u8, weft.i4, weft.f8e4m3
        bits = t.bitcast(weft.u32) >> 31
        eighths = weft.clamp(t, -2, 2).to(weft.f8e4m3).to(weft.f8e5m2)
        return *[t.to(kind, saturate=True) for kind in kinds], bits, eighths

    x = np.array([-1e9, -3.75, 1.25, 7.5, 300, math.inf], np.float32)
    expected = [
        [0, 0, 1, 7, 255, 255],
        [-8, -3, 1, 7, 7, 7],
        [-448, -3.75, 1.25, 7.5, 288, 448],
        [1, 1, 0, 0, 0, 0],
        [-2, -2, 1.25, 2, 2, 2],
    ]
    check(converted, x, device, expected)


def test_batched_products(device):
    def products(t, *_):
        turned = t.transpose(0, 2, 1)
        return t @ turned, t[0] @ turned, weft.mma(t[1], t[0].T, t[0, :, :4], tf32=True)

    x = integers(2, 4, 8)
    turned = x.transpose(0, 2, 1)
    check(products, x, device, [x @ turned, x[0] @ turned, x[1] @ x[0].T + x[0, :, :4]])


def test_loads_that_clamp_and_dilate(device):
    @weft.kernel
    def taps(x, out):
        out.store((0, 0), x.load((-1, -2), (3, 8), clamp=True, dilation=(2, 1)))
        out.store((3, 0), x.load((1, 0), 8, padding=-1, dilation=2))

    x, out = counting(3, 5), np.zeros((4, 8), np.float32)
    taps(x, out, device=device)
    assert_array_equal(out[:3], np.pad(x, [(1, 1), (2, 1)], "edge")[::2])
    assert_array_equal(out[3], [5, 7, 9, -1, -1, -1, -1, -1])


def test_gather_and_scatter(device):
    @weft.kernel
    def shuffle(x, ids, gathered, scattered):
        rows, columns = ids.load(0, 4)[:, None], weft.arange(6)
        gathered.store((0, 0), x.gather((rows, columns), padding=-1))
        scattered[rows, columns] = x[1, 5 - columns] + rows

    x, ids = counting(201, 6), np.array([3, 200, 0, 201], np.uint8)
    gathered, scattered, expected = integers(4, 6), np.zeros_like(x), np.zeros_like(x)
    shuffle(x, ids, gathered, scattered, device=device)
    assert_array_equal(gathered, [*x[ids[:3]], [-1] * 6])
    expected[ids[:3]] = x[1, ::-1] + ids[:3, None]
    assert_array_equal(scattered, expected)


def test_atomics(device):
    @weft.kernel
    def tally(x, counts, extremes, bits, tickets):
        for i in weft.tiles(x.shape[0], 16):
            t = x.load(i, 16)
            counts.atomic_add(t + 3, 1)
            extremes.atomic_min((0, 0), t.to(weft.f32))
            extremes.atomic_max((1, 0), t.to(weft.f32))
            bits.atomic_or(0, (1 << (t + 3)).max().to(weft.u32))
            tickets[i // 16] = bits.atomic_add(1, 1)

    x, counts, extremes = integers(64, dtype="i4"), np.zeros(6, "i4"), np.zeros((2, 16), "f4")
    bits, tickets = np.array([1, 0], "u4"), np.zeros(4, "u4")
    tally(x, counts, extremes, bits, tickets, device=device)
    assert_array_equal(counts, np.bincount(x + 3)[:6])
    rows = x.reshape(4, 16)
    assert_array_equal(extremes, [rows.min(0, initial=0), rows.max(0, initial=0)])
    assert bits.tolist() == [np.bitwise_or.reduce(1 << (rows.max(1) + 3)) | 1, 4]
    assert sorted(tickets) == [0, 1, 2, 3]


def test_print_keeps_each_value_signed_or_unsigned(device, capfd):
    @weft.kernel
    def show(x):
        print(x[0], x[0].to(weft.i64), x.load(0, 2).to(weft.u8), x[0].to(weft.u4))

    show(np.array([2**64 - 1, 2], np.uint64), device=device)
    assert capfd.readouterr().out == f"{2**64 - 1} -1 [255, 2] 15\n"


def test_print_and_assert_on_the_device(device, capfd):
    @weft.kernel
    def inspect(x):
        for i in weft.tiles(x.shape[0], 2):
            t = x.load(i, 2)
            if i == 2:
                print("größe", x.dtype, (i, t), "done")
            assert t.max() < 250, "too large"

    inspect(np.array([1, 2, 200, 201], np.uint8), device=device)
    printed = capfd.readouterr().out
    assert printed.startswith("größe u8") and printed.endswith("done\n")
    assert "200" in printed and "201" in printed
    with pytest.raises(AssertionError, match=r"too large \(test_tiles.py:\d+\)"):
        inspect(np.array([1, 255], np.uint8), device=device)


def test_options_reach_the_ir():
    def scale(x, weights):
        x.store(0, weft.exp(x.load(0, 4) * weights.load(0, 4) + 1) / 3)

    vector = weft.ArrayType(weft.f32, 1)
    plain = weft.compile(weft.kernel(scale), vector, vector)
    marked = weft.compile(weft.kernel(constant=("weights",), fast_math=True)(scale), vector, vector)
    assert "fastmath" not in plain.ir() and "tile.constant" not in plain.ir()
    assert marked.ir().count("{tile.constant}") == 1
    assert "div.rn" in plain.ptx() and "div.rn" not in marked.ptx()
