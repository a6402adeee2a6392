"""Packed products stay right where the weight, or its padding, is too large for its type."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose
from weights import join_words

import weft


def near_its_zero_point(k, scale, group_size=16, experts=()):
    """Every element is `-scale`, and the codes that pad K are eight times that."""
    groups = (*experts, 1 if group_size == -1 else -(-k // group_size), 4)
    codes, zeros = np.full((*experts, k, 4), 15, np.uint8), np.full(groups, 16)
    return weft.pack(codes, np.full(groups, scale), zeros, bits=4, group_size=group_size)


def assert_right(actual, x, weight):
    exact = x.astype(float) @ weight.dequantize().astype(float)
    assert_allclose(actual.astype(float), exact, rtol=float(ml_dtypes.finfo(actual.dtype).eps))


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float16, 9000), (ml_dtypes.bfloat16, 2.0**126), (np.float32, 2.0**126)]
)
def test_padding_adds_nothing(device, dtype, scale):
    weight, x = near_its_zero_point(20, dtype(scale)), np.full((1, 20), 2**-7, dtype)
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)


def test_padding_of_experts(device):
    weight = near_its_zero_point(20, np.float16(9000), -1, experts=(2,))
    x = np.full((3, 20), 0.01, np.float16)
    assert_right(weft.ops.grouped_matmul(x, weight, [1, 3], device=device), x, weight[0])


def test_padding_among_act_ordered_rows(device):
    """The last row, whose codes the padding repeats, is in the group with the small scale."""
    groups = np.arange(32) % 3 > 0
    codes = np.where(groups, 0, 9)[:, None].repeat(8, 1)
    scales = np.float16([[30000] * 8, [1] * 8])
    weight = weft.from_gptq(
        join_words(codes, 4, 0), None, scales, groups.astype(int), bits=4, group_size=16, version=2
    )
    x = np.full((2, 32), 2**-7, np.float16)
    result = weft.ops.matmul(weft.to_device(x, device), weight.to(weft.to_device(x, device)))
    assert_right(result.numpy(), x, weight)


def test_a_weight_that_rounds_past_f16(device):
    w = np.zeros((16, 1), np.float16)
    w[:2, 0] = 65504, -65504
    weight, x = weft.quantize(w, bits=8, group_size=16), np.eye(2, 16, dtype=np.float16) / 1000
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)


def test_scales_that_grow_later(device):
    weight, x = near_its_zero_point(20, np.float16(1)), np.full((1, 20), 0.01, np.float16)
    compiled, out = weft.compile(weft.ops.matmul, x, weight), np.empty((1, 4), np.float16)
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)
    weight.scales[...] = 9000
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)
    compiled(x, weight.codes, weight.scales, weight.zeros, out, device=device)
    assert_right(out, x, weight)


def test_scales_that_are_too_small_for_f16(device):
    scales = np.float32([[1e-9, 1e-3, 0, 1e-3]])
    weight = weft.pack(np.full((16, 4), 3, np.int8), scales, bits=4, group_size=16)
    x = np.full((1, 16), 1e4, np.float16)
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)


def test_dead_groups_and_columns_of_zeros_keep_f16():
    scales = np.float32([[1e-9, 0, 0, 1e-5], [1e-3, 1e-3, 0, 1e-5]])
    weight = weft.pack(np.ones((32, 4), np.int8), scales, bits=4, group_size=16)
    assert weight._find_overflows() == ()


@pytest.mark.parametrize("by_kernel", [False, True])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float16, 30000), (np.float32, 2.0**-30)])
def test_scales_that_weft_writes_in_place_are_read_again(dtype, scale, by_kernel, gpu):
    codes, ones = np.full((128, 32), 7, np.int8), np.ones((4, 32), dtype)
    weight = weft.pack(codes, ones, bits=4, group_size=32).to(weft.empty(0, weft.u8, gpu))
    x, scales = weft.to_device(np.full((4, 128), 1 / 64, np.float16), gpu), weight.scales
    for _ in range(3):
        assert weft.ops.matmul(x, weight, out_dtype=weft.f32).numpy()[0, 0] == 14
    if by_kernel:
        weft.ops.fma(weft.to_device(ones, gpu), scale, 0, out=scales[:])
    else:
        scales[...] = ones * scale
    assert weft.ops.matmul(x, weight, out_dtype=weft.f32).numpy()[0, 0] == 14 * scale


def test_a_scale_that_rounds_up_in_f16(device):
    weight = weft.quantize(np.full((64, 3), 65504, np.float16), format="nvfp4")
    x = np.full((1, 64), 2**-10, np.float16)
    assert_right(weft.ops.matmul(x, weight, device=device), x, weight)
