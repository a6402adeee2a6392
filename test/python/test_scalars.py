"""A number reaches a kernel as the nearest value of its parameter's type."""

import math
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft

FLOATS = ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]


@weft.kernel
def echo(out, value):
    out[0] = value.to(out.dtype)


def send(values, name, result, device):
    """Each of the values, passed as the type `name` and read back as `result`."""
    out = np.zeros(1, result)
    compiled = weft.compile(echo, out, weft.ArrayType(name, 0).dtype)
    return [compiled(out, value, device=device) or out[0].item() for value in values]


@pytest.mark.parametrize("name", FLOATS)
def test_floats(name, device):
    values = [1.5, -3, 0.1, 1000.0, -math.inf, math.nan]
    if device == "cpu" and "8" in name:
        # Every value, every tie, and what lies just beside a tie.
        exact = np.arange(128, dtype=np.uint8).view(name).astype(np.float32)
        ties = (exact[1:] + exact[:-1]) / 2
        values += np.concatenate([exact, -ties, ties * 1.01, ties * 0.99]).tolist()
        values += [464.0, 465.0, 61439.0, 61440.0, 1e300]
    with np.errstate(all="ignore"):
        expected = np.array(values).astype(name).astype(float)
    assert_array_equal(send(values, name, np.float64, device), expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers(name, device):
    limits = ml_dtypes.iinfo(np.dtype(name))
    values = [int(limits.min), int(limits.max), 1]
    result = np.uint64 if name.startswith("u") else np.int64
    assert send(values, name, result, device) == values
    for outside in (values[0] - 1, values[1] + 1):
        with pytest.raises(ValueError, match=r"'value'.* outside the range"):
            send([outside], name, result, device)


def test_fp8_annotations():
    @weft.kernel
    def add(out, a: ml_dtypes.float8_e4m3fn, b: weft.f8e5m2):
        out[0] = a.to(weft.f32) + b.to(weft.f32)

    out = np.zeros(1, np.float32)
    add(out, 1.13, 2.4, device="cpu")
    assert out[0] == 1.125 + 2.5


def test_equal_compile_time_values_do_not_fill_the_launcher():
    @weft.kernel
    def put(out, *, value, unused=None):
        out[0] = value

    out = np.zeros(1, np.float32)
    for value in (np.int32(1), np.int32(1).view(np.float32), np.int32(2)):
        put(out, value=value, device="cpu")
        assert out[0] == value
    again = np.int32(2)
    references = sys.getrefcount(again)
    put(out, value=again, device="cpu")
    assert sys.getrefcount(again) == references

    # Integers past 64 bits count by identity.
    first = int("9" * 30)
    references = sys.getrefcount(first)
    put(out, value=3, unused=first, device="cpu")
    for _ in range(4096):
        put(out, value=3, unused=int("9" * 30), device="cpu")
    assert sys.getrefcount(first) == references and out[0] == 3
