"""weft.ops.softmax and rms_norm."""

import numpy as np
import pytest
from kernels import integers
from numpy.testing import assert_allclose, assert_array_equal

import weft
from weft.ops import rms_norm, softmax

# Relative errors: a rounding to the type, and for f32 an exponential and a sum.
TOLERANCES = {weft.f16: 2**-10, weft.bf16: 2**-7, weft.f32: 1e-5, weft.f64: 1e-13}


def normal(*shape, dtype=weft.f32):
    return np.random.default_rng(shape).normal(size=shape).astype(weft._dtypes.to_numpy(dtype))


def exact_softmax(x):
    x = x.astype(float)
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)


def exact_rms_norm(x, weight, eps=2**-20):
    x = x.astype(float)
    with np.errstate(invalid="ignore"):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight.astype(float)


def assert_close(result, x, exact):
    assert result.dtype == x.dtype and result.shape == x.shape
    dtype = weft._dtypes.as_dtype(x.dtype)
    subnormal = 2**-24 if dtype is weft.f16 else 0
    assert_allclose(result.astype(float), exact, rtol=TOLERANCES[dtype], atol=subnormal)


def check_both(x, device, weight_dtype=weft.f32):
    weight = normal(x.shape[-1], dtype=weight_dtype)
    assert_close(softmax(x, device=device), x, exact_softmax(x))
    assert_close(rms_norm(x, weight, 2**-20, device=device), x, exact_rms_norm(x, weight))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((70, 1), weft.f32),
        ((9, 201), weft.f32),
        ((3, 1000), weft.bf16),
        ((2, 17000), weft.f32),
        ((5, 16), weft.f16),
        ((5, 13), weft.f64),
    ],
    ids=str,
)
def test_lengths_and_types(shape, dtype, quick_device):
    check_both(normal(*shape, dtype=dtype), quick_device)


@pytest.mark.vulkan
def test_a_strided_view_in_16_bits_on_vulkan():
    check_both(normal(3, 4, 402, dtype=weft.bf16)[:, :3, ::-2], "vulkan")


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_every_tile_class(dtype):
    for columns in [*(16 << n for n in range(12)), 5000, 4097, 3_000_000]:
        check_both(normal(3 if columns > 999 else 300, columns, dtype=dtype), "cuda", dtype)


@pytest.mark.parametrize("columns", [13, 17000])
def test_infinities_and_nan(columns, device):
    x = normal(7, columns)
    x[0], x[1, :-2], x[2, 5:], x[3, 1], x[4, -1] = -np.inf, -np.inf, -np.inf, np.inf, np.nan
    x[5] = np.where(x[5] > 0, 3e38, -3e38)
    x[6] -= 1e4
    assert_close(softmax(x, device=device), x, exact_softmax(x))
    rows, weight = np.stack([x[3], x[4], 0 * x[6]]), normal(columns)
    assert_close(rms_norm(rows, weight, 2**-20, device=device), rows, exact_rms_norm(rows, weight))


def test_f64_keeps_its_range():
    x = np.array([[0, -700, -1e300, -np.inf], [0, np.nan, 1, 2], [np.inf, 0, 0, 0]])
    assert_close(softmax(x, device="cpu"), x, exact_softmax(x))


@pytest.mark.parametrize(
    "x",
    [
        normal(13),
        normal(2, 3, 1, 13),
        normal(13, 5).T[::-1],
        normal(3, 4, 26)[:, :3, ::-2],
        np.broadcast_to(normal(4, 1), (4, 13)),
    ],
    ids=["vector", "dense", "transposed", "unmergeable", "broadcast"],
)
def test_any_view(x, quick_device):
    check_both(x, quick_device)


def test_nothing_to_do(device):
    for shape in [(0, 13), (3, 0), (0,)]:
        x = np.zeros(shape, np.float32)
        assert softmax(x, device=device).shape == shape
        assert rms_norm(x, np.ones(shape[-1], np.float32), device=device).shape == shape


@pytest.mark.parametrize("columns", [13, 17000])
def test_in_place_and_nowhere_else(columns, quick_device):
    whole = normal(3, columns + 2)
    before, x = whole.copy(), whole[:2, 1:-1]
    assert softmax(x, out=x, device=quick_device) is x
    assert_close(x, x, exact_softmax(before[:2, 1:-1]))
    before[:2, 1:-1] = x
    assert_array_equal(whole, before)


@pytest.mark.vulkan
def test_sizes_share_kernels(compilations):
    softmax(normal(2, 260), device="vulkan")
    compilations.clear()
    for shape in [(40, 264), (7, 400), (2, 3, 512)]:
        softmax(normal(*shape), device="vulkan")
    assert compilations == []


@pytest.mark.vulkan
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 1, 172032), weft.f16), ((72001,), weft.f64)], ids=str
)
def test_a_few_long_rows_are_split_across_blocks(shape, dtype):
    x = normal(*shape, dtype=dtype)
    check_both(x, "vulkan")
    assert weft.ops._row_kernels.write_softmax_parts._specializations
    assert weft.ops._row_kernels.write_rms_norm_parts._specializations


@pytest.mark.vulkan
def test_split_rows_with_special_values_in_place():
    x = normal(5, 21504, dtype=weft.f16)
    # Whole parts that are hidden, a part that outweighs the rest, and three rows that give NaN.
    x[0, :9000], x[1, -1], x[2], x[3, 12000], x[4, 5] = -np.inf, 6e4, -np.inf, np.nan, np.inf
    exact = exact_softmax(x)
    assert_close(softmax(x, out=x, device="vulkan"), x, exact)


def test_a_compiled_operator_takes_any_length():
    matrix, vector = weft.ArrayType(weft.f32, 2), weft.ArrayType(weft.f32, 1)
    compiled = weft.compile(rms_norm, matrix, vector)
    for columns in (3, 5000):
        x, weight, out = normal(2, columns), normal(columns), np.empty((2, columns), np.float32)
        compiled(x, weight, 0.5, out, device="cpu")
        assert_close(out, x, exact_rms_norm(x, weight, 0.5))


def test_precompile_covers_every_length_and_rank():
    weft.precompile(softmax, weft.ArrayType(weft.bf16, 3), device="cpu")
    kernels = dict(weft.ops._row_kernels.softmax._specializations)
    x = normal(2, 3, 5000, dtype=weft.bf16)
    for part in (x, x[:, :2, :100], x[..., :1]):
        softmax(part, device="cpu")
    assert weft.ops._row_kernels.softmax._specializations == kernels


X = integers(3, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X.astype(np.int32)}, "'x' holds i32; expected f16, bf16, f32 or f64"),
        ({"x": X[0, 0, ...]}, "'x' must have the shape"),
        ({"x": None}, "'x': it is a NoneType"),
        ({"weight": X}, r"'weight' has shape \(3, 4\), but 'x' has 4 columns"),
        ({"weight": X[0].astype(np.int8)}, "'weight' holds i8"),
        ({"eps": "small"}, "'eps' must be a number"),
        ({"out": X.T.copy()}, "'out' has shape"),
        ({"out": X.astype(np.float16)}, "'out' holds f16"),
        ({"out": X[::-1]}, "overlaps"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rms_norm(**{"x": X, "weight": integers(4), "device": "cpu"} | changes)
