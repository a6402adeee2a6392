"""Interleaved, 4-bit and fp8 arrays as the arguments of a kernel."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from kernels import copy
from numpy.testing import assert_array_equal

import weft

SHUFFLED = weft.Interleave(8, 2, "((2,4),2):((8,1),4)", bias=3)


@weft.kernel
def widen(x, out):
    for m, n in weft.tiles(x.shape, (16, 8)):
        out.store((m, n), x.load((m, n), (16, 8)).to(out.dtype))


def codes(shape, dtype):
    return np.random.default_rng(0).integers(-8, 8, shape).astype(dtype)


def test_an_interleave_is_an_ordinary_layout():
    interleave = weft.Interleave(64, 4)
    layout = interleave.expand(100, 7, experts=2)
    assert str(layout) == "((64,2),(4,2),2):((1,256),(64,512),1024)"
    assert weft.Interleave.match(layout) == interleave != SHUFFLED
    assert weft.Interleave.match("(8,8):(1,16)") is None
    assert weft.Interleave.match(interleave.expand(128, 8).swizzled(1, 1, 1)) is None
    assert (SHUFFLED.rows_per_tile, SHUFFLED.columns, SHUFFLED.bias) == (8, 2, 3)
    assert {pickle.loads(pickle.dumps(SHUFFLED))} == {SHUFFLED}
    with pytest.raises(ValueError, match="each offset from 0 to 15 once"):
        weft.Interleave(8, 2, "(8,2):(1,4)")
    with pytest.raises(ValueError, match="4, 8 or 16 bits, not 32"):
        interleave.pack(np.zeros((4, 4), np.float32))


@pytest.mark.parametrize(
    ("dtype", "interleave"),
    [(ml_dtypes.int4, SHUFFLED), (np.int8, SHUFFLED), (np.float16, weft.Interleave(4, 3))],
)
def test_a_kernel_sees_the_logical_elements(dtype, interleave, device):
    values, out = codes((21, 11), dtype), np.full((21, 11), np.nan, np.float32)
    packed = interleave.pack(values)
    widen(packed, out, device=device)
    assert_array_equal(out, values.astype(float))

    there = weft.PackedArray(weft.to_device(packed.data, device), (21, 11), dtype, interleave)
    result = weft.empty(out.shape, weft.f32, device)
    widen(there, result)
    assert_array_equal(result.numpy(), out)


def test_a_kernel_refuses_another_packing():
    values, out = codes((16, 8), np.int8), np.zeros((16, 8), np.float32)
    compiled = weft.compile(widen, SHUFFLED.pack(values), out)
    assert f"#tile.interleave<{SHUFFLED}>" in compiled.ir()
    for other in (values, weft.Interleave(8, 2).pack(values)):
        with pytest.raises(ValueError, match=r"'x'.* must be packed as #tile\.interleave<rows"):
            compiled(other, out, device="cpu")
    with pytest.raises(ValueError, match=r"'x'.* dense vector of 128 u8"):
        compiled(weft.PackedArray(np.zeros(127, np.uint8), (16, 8), "int8", SHUFFLED), out)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float8_e4m3fn"])
def test_narrow_numpy_arrays_are_read_and_written(dtype, device):
    x, whole = codes((9, 7), dtype).T, np.ones((8, 18), dtype)
    expected = whole.copy()
    expected[1:, ::2] = x
    copy(x, whole[1:, ::2], device=device)
    assert_array_equal(whole.astype(float), expected.astype(float))
    assert_array_equal(weft.to_device(x, device).numpy().astype(float), x.astype(float))


def test_nibbles_in_bytes_have_the_low_half_first(device):
    data, out = np.array([0x8F, 0x21, 0x07], np.uint8), np.zeros((1, 5), np.float32)
    widen(weft.PackedArray(data, (1, 5), weft.i4), out, device=device)
    assert out.tolist() == [[-1, -8, 1, 2, 7]]


def test_constant_names_arrays():
    matrix = weft.ArrayType(weft.f32, 2)
    marked = weft.kernel(constant=["x"])(widen.__wrapped__)
    assert weft.compile(marked, matrix, matrix).ir().count("tile.constant") == 1
    with pytest.raises(ValueError, match="constant names 'y'"):
        weft.kernel(constant="y")(widen.__wrapped__)


def test_overlaps_of_numpy_int4_are_refused():
    whole = codes((4, 4), ml_dtypes.int4)
    repeated = np.lib.stride_tricks.as_strided(whole, (3, 4), (0, 1))
    for x, out in [(whole, whole), (whole[1:], whole[:3]), (whole[1:].copy(), repeated)]:
        with pytest.raises(ValueError, match=r"'out'.* overlaps"):
            copy(x, out, device="cpu")
    with pytest.raises(ValueError, match=r"'out'.* overlaps"):
        widen(whole, whole.view(np.int8), device="cpu")
    copy(whole[:, ::2], whole[:, 1::2], device="cpu")
    assert whole[:, ::2].tolist() == whole[:, 1::2].tolist()


def test_numpy_int4_in_place_is_one_array():
    @weft.kernel(in_place={"a": "b"})
    def mark(a, b):
        a[0] = 1
        b[1] = 2

    both = np.zeros(2, ml_dtypes.int4)
    mark(both, both, device="cpu")
    assert both.tolist() == [1, 2]
