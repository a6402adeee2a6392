"""Numbers keep their values where types of different widths meet."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft


def compare(a, b):
    return a < b, a <= b, a > b, a >= b, a == b, a != b, b < a


def wrap(number, dtype):
    limits = np.iinfo(dtype)
    return (number - limits.min) % 2**limits.bits + limits.min


def test_an_unsigned_scalar_meets_an_index(device):
    @weft.kernel
    def mix(h, n: int, out, small):
        total = 0
        for i in range(h.shape[0]):
            total += h[i]
        for i, result in enumerate((h[0] // n, h[0] < n, max(h[0], n), n % h[0], total)):
            out[i] = result.to(weft.i64)
        # These are indices, which any array takes.
        small[0], small[1] = h[0] % n, min(h[0], n)

    h = 4_000_000_000
    for n in (7, -7):
        out, small = np.zeros(5, np.int64), np.zeros(2, np.int32)
        mix(np.uint32([h, h]), n, out, small, device=device)
        assert out.tolist() == [h // n, 0, h, n % h, 2 * h]
        assert small.tolist() == [h % n, n]


@weft.kernel
def use_subscript(ids, a, read, written):
    i, tile = ids[0], a.load(0, 4)
    parts = (a[i], tile[i], a.load(i, 2).sum(), a.load(i, 2, clamp=True).sum())
    extents = (a[i:].shape[0], a[:i].shape[0], a[a.shape[0] - 2**30 : i].shape[0])
    numbers = (weft.clamp(int(i), 0, 4), int(i) + 64 > 0, tile.insert(i, 0).sum())
    for place, result in enumerate((*parts, *extents, *numbers)):
        read[place] = result.to(weft.i32)
    written[i] = 5
    written.atomic_add(i, 1)


@pytest.mark.parametrize(
    ("dtype", "outside"),
    [
        (np.int64, [2**31, 2**32 + 1, 2**63 - 65, -(2**31), -(2**32) + 1, -(2**63)]),
        (np.uint32, [2**31, 2**32 - 1]),
        (np.uint64, [2**32 + 1, 2**63 + 1, 2**64 - 1]),
    ],
)
def test_a_wide_subscript_never_wraps(dtype, outside, device):
    a = np.int32([10, 11, 12, 13])
    for i in [1, *outside]:
        read, written = np.zeros(10, np.int32), np.zeros(4, np.int32)
        use_subscript(np.array([i], dtype), a, read, written, device=device)
        if i == 1:
            assert read.tolist() == [11, 11, 23, 23, 3, 1, 1, 1, 1, 35]
        elif i > 0:
            assert read.tolist() == [0, 0, 0, 26, 0, 4, 4, 4, 1, 46], i
        else:
            assert read.tolist() == [0, 0, 0, 20, 4, 0, 0, 0, 0, 46], i
        assert written.tolist() == [0, 6 * (i == 1), 0, 0]


def test_an_index_keeps_every_value_that_fits(device):
    @weft.kernel
    def echo(x, n: np.int64, out):
        for i in weft.tiles(n):
            out[i] = int(x[i])

    x = np.int64([0, -1, 2**31 - 1, 1 - 2**31, 2**40, -(2**63)])
    out = np.zeros_like(x)
    echo(x, len(x), out, device=device)
    assert_array_equal(out, x)


def test_an_index_that_was_narrowed_stays_so(device):
    @weft.kernel
    def narrow(n: int, out):
        out[0], out[1] = int(n.to(weft.i8)), int(n.to(weft.u8))
        out[2] = (n.to(weft.i16) + out.shape[0]).to(weft.i32)

    out = np.zeros(3, np.int32)
    narrow(2**16 + 200, out, device=device)
    assert out.tolist() == [-56, 200, 203]


@weft.kernel
def meet(x, n: int, out):
    t = x.load(0, 8)
    # The second is known not to be negative, which takes other paths.
    for side, m in enumerate((n, max(n, 1))):
        results = [*compare(t, m), t // m, t % m, weft.cdiv(t, m)]
        results += [m // (t | 1), weft.minimum(t, m), weft.maximum(m, t), t + m]
        for row, result in enumerate(results):
            out.store((side, row, 0), result.to(weft.i64))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32])
def test_an_index_meets_a_tile_of_integers(dtype, device):
    limits = np.iinfo(dtype)
    x = [limits.min, limits.min + 1, 0, 1, 3, 200, limits.max - 1, limits.max]
    kept = np.int64 if dtype is np.uint8 else dtype
    low, high = np.iinfo(kept).min, np.iinfo(kept).max
    wide = [2**31, 2**32 - 1, 2**32, 2**32 + 3, -(2**31), -(2**31) - 1, -(2**40)]
    for n in [3, -3, 256, 2**31 - 2, *wide]:
        out = np.zeros((2, 14, 8), np.int64)
        meet(np.array(x, dtype), n, out, device=device)
        for found, m in zip(out, (n, max(n, 1)), strict=True):
            for column, t in zip(found.T, x, strict=True):
                exact = [wrap(v, kept) for v in (t // m, t % m, -(-t // m), m // (t | 1))]
                nearest = [min(max(f(t, m), low), high) for f in (min, max)]
                assert column.tolist() == [*compare(t, m), *exact, *nearest, wrap(t + m, kept)], (
                    t,
                    m,
                )


def test_a_narrow_float_meets_what_it_cannot_hold(device):
    @weft.kernel
    def scale(x, counts, n: int, out):
        t = x.load(0, 1)
        results = (t / n, x[0] / n, t / 70000, t / counts.load(0, 1), t * 1e-8, t - n)
        for i, result in enumerate((*results, (t == n - 9999).to(weft.f16))):
            out.store(i, result)

    out = np.ones(7, np.float16)
    scale(np.float16([60000]), np.int32([70000]), 70000, out, device=device)
    assert_array_equal(out, np.float16([6 / 7] * 4 + [6e-4, -10000, 0]))


def test_fma_does_not_round_numbers_first(device):
    @weft.kernel
    def fuse(x, n: int, half, double):
        half.store(0, weft.fma(x.load(0, 1), 1e-8, 0.0, weft.f16))
        half.store(1, weft.fma(x.load(1, 1), 1e5, half.load(1, 1)))
        half.store(2, weft.fma(half.load(2, 1), -60000, n))
        half.store(3, weft.fma(double.load(0, 1), 1e-60, 0, weft.f16))

    half = np.float16([0, 1, 1, 0])
    fuse(np.float32([1e8, 1e-5]), 70000, half, np.float64([3e60]), device=device)
    assert half.tolist() == [1, 2, 10000, 3]


def test_fma_stays_in_half_precision_for_exact_numbers():
    @weft.kernel
    def fuse(x):
        x.store(0, weft.fma(x.load(0, 2), 0.25, -8))

    assert "f32" not in weft.compile(fuse, weft.ArrayType(weft.f16, 1)).ir()


@pytest.mark.parametrize(
    ("left", "right", "factor"),
    [(np.uint32, np.uint32, 60000), (np.uint16, np.uint16, 60000), (np.uint32, np.int8, -100)],
)
def test_a_product_of_unsigned_tiles(left, right, factor, device):
    @weft.kernel
    def multiply(a, b, out):
        out.store((0, 0), (a.load((0, 0), (1, 1)) @ b.load((0, 0), (1, 1))).to(weft.i64))

    a, out = 60000 if factor > 0 else 4_000_000_000, np.zeros((1, 1), np.int64)
    multiply(np.array([[a]], left), np.array([[factor]], right), out, device=device)
    assert out.item() == a * factor


def test_python_numbers_in_f64(device):
    @weft.kernel
    def exact(x, n: int):
        x[0] = x[0] * (weft.full((), 0.1, weft.f64) if n > 0 else 0.2)
        x[1] = x[1] * (1 / n.to(weft.f64))

    x = np.ones(2)
    exact(x, 4, device=device)
    assert x.tolist() == [0.1, 0.25]


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64])
def test_an_integer_takes_any_exponent(dtype, device):
    @weft.kernel
    def powers(x, exponents, n: int, out):
        t = x.load(0, 4)
        for row, result in enumerate((t**n, t**77, t ** exponents.load(0, 4), 2**n + 0 * t)):
            out.store((row, 0), result.to(out.dtype))

    x, exponents, out = dtype([0, 1, 2, 3]), np.uint8([0, 200, 5, 41]), np.zeros((4, 4), dtype)
    powers(x, exponents, 5, out, device=device)
    assert_array_equal(out, [x**5, x**77, x**exponents, [32] * 4])
    with pytest.raises((ValueError, AssertionError), match="exponent is negative"):
        powers(x, exponents, -1, out, device=device)


@pytest.mark.parametrize(("dtype", "bits"), [(np.int32, 31), (np.uint32, 32), (np.int64, 63)])
def test_log2_of_an_integer_counts_its_bits(dtype, bits, device):
    @weft.kernel
    def logs(x, out):
        for i in weft.tiles(x.shape[0], 32):
            found = weft.log2(x.load(i, 32, 1))
            out.store((0, i), weft.floor(found).to(weft.i32))
            out.store((1, i), weft.ceil(found).to(weft.i32))

    near = {2**k + step for k in range(bits + 1) for step in (-1, 0, 1)}
    numbers = sorted(n for n in near if 0 < n < 2**bits)
    out = np.zeros((2, len(numbers)), np.int32)
    logs(np.array(numbers, dtype), out, device=device)
    assert out[0].tolist() == [n.bit_length() - 1 for n in numbers]
    assert out[1].tolist() == [(n - 1).bit_length() for n in numbers]
