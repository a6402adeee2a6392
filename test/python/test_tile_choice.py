"""The chooser of a product's tile, and the kernels that it lists."""

import math
import random

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_fake_cuda import DRIVER
from test_fake_cuda import run as run_on_fake_driver

import weft
from weft._weights.in_kernels import make_kernel
from weft.ops import _matmul_kernels
from weft.ops._matmul_method import choose_method

needs_fake_driver = pytest.mark.skipif(not DRIVER.exists(), reason="needs the build folder")

BF16 = ml_dtypes.bfloat16
TARGETS = ["sm_90a", "sm_80", "sm_120", "mali-g610", "vulkan", "vulkan-discrete"]


def integers(seed, *shape):
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape, np.int8)


def make_weight(kind, k=256, n=64):
    """The weight and its values. Scales of 1 and 2 keep every product exact."""
    codes = integers(1, k, n)
    if kind == "dense":
        return codes.astype(BF16).copy("F"), codes
    bits, dtype = {"int4": (4, BF16), "int4 by f16": (4, np.float16), "int8": (8, np.float32)}[kind]
    scales = 1 + abs(integers(2, weft.cdiv(k, 128), n)) // 2
    weight = weft.pack(codes, scales.astype(dtype), bits=bits, group_size=128)
    return weight, codes * scales.repeat(128, 0)[:k]


def find_method(kind, target):
    weight = None if kind == "dense" else make_weight(kind)[0]
    return choose_method(weight, weft.bf16, None, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["dense", "int4"])
def test_any_extents_get_one_of_a_few_tiles(kind, target):
    chooser, draw = find_method(kind, target).chooser, random.Random(0)
    # docs/ops.md states these.
    assert len(chooser.tiles) <= (30 if target == "sm_90a" else 4)
    for _ in range(300):
        sizes = (draw.choice([0, 1, 2**62, int(2 ** draw.uniform(0, 18))]) for _ in range(4))
        assert chooser.find(*sizes, 132) in chooser.tiles


@pytest.mark.parametrize("kind", ["dense", "int4"])
def test_a_long_product_leaves_few_cores_idle(kind):
    chooser, draw = find_method(kind, "sm_90a").chooser, random.Random(1)
    for _ in range(300):
        m, n, cores = draw.randint(512, 8192), 128 * draw.randint(32, 200), draw.choice([114, 132])
        tile = chooser.find(m, 8192, n, 1, cores)
        waves = weft.cdiv(m, tile.rows) * weft.cdiv(n, tile.columns) / cores
        paid = (waves if tile.may_share else math.ceil(waves)) * cores * tile.rows * tile.columns
        assert m * n > 0.8 * paid, (m, n, tile)


@pytest.mark.parametrize("m", [250, 252, 256])
def test_a_single_round_has_no_tile_that_is_mostly_padding(m):
    assert find_method("dense", "sm_90a").chooser.find(m, 3584, 3584, 1, 132).rows in (64, 128)


def test_few_columns_take_a_tile_that_may_share_a_long_k():
    for kind in "dense", "int4":
        for m in 1, 16, 64, 512:
            assert find_method(kind, "sm_90a").chooser.find(m, 65536, 256, 1, 132).may_share


@needs_fake_driver
def test_a_bundle_in_c_chooses_as_python_does():
    run_on_fake_driver("""
        from c_runtime import Argument, Session
        from ctypes import byref, c_int64, c_size_t, c_void_p
        fake.fakeDescribeLaunch.restype = ctypes.c_uint64
        k, n = 512, 5120
        a, b, out = (weft.empty(x, weft.f16, "cuda") for x in ((2048, k), (k, n), (2048, n)))
        target = weft._arrays.devices.get_device("cuda").target
        bundle = weft.compile(weft.ops.matmul, a, b).export(target=target)
        seen = set()
        with Session("cuda") as c:
            program = c.create("Program", "Load", c.device, bundle, c_size_t(len(bundle)))
            kernel, queue = c_void_p(), c.create("Queue", "Create", c.device)
            c.call("ProgramFindKernel", program, b"matmul", byref(kernel))
            given = (Argument * 3)(*(c.upload(np.empty(x.shape, np.float16)) for x in (a, b, out)))
            for index, argument in enumerate(given):
                c.call("KernelDescribeArgument", kernel, c_size_t(index), None, byref(argument))
            for m in range(1, 2048, 23):
                weft.ops.matmul(a[:m], b, out=out[:m])
                expected = fake.fakeDescribeLaunch()
                given[0].shape[0] = given[2].shape[0] = m
                c.call("QueueLaunch", queue, kernel, given, c_size_t(3))
                assert fake.fakeDescribeLaunch() == expected, m
                seen.add(expected % 2**32)
            weft._arrays.devices.get_device("cuda").synchronize()
        assert len(seen) > 8
    """)


@needs_fake_driver
def test_after_precompiling_no_count_of_rows_compiles():
    run_on_fake_driver("""
        a, out = (weft.empty((8192, n), weft.bf16, "cuda") for n in (256, 2048))
        weight = weft.quantize(np.ones((256, 2048), np.float16), bits=4, group_size=128).to(a)
        weft.precompile(weft.ops.matmul, a, weight)
        weft._compiling.compiler.run = None
        for m in range(1, 8193):
            weft.ops.matmul(a[:m], weight, out=out[:m])
        assert len(take_log()) == 8192
    """)


def check_tile(kind, tile, care, device, size):
    m, k, n = size
    a, (weight, values) = integers(0, m, k), make_weight(kind, k, n)
    is_packed, out = kind != "dense", np.full((m, n), np.nan, np.float32)
    kernel = make_kernel(_matmul_kernels.matmul, weight.encoding if is_packed else None, False)
    parts = weight._arguments if is_packed else [weight]
    kernel(a.astype(BF16), *parts, None, None, None, out, tile=tile, care=care, device=device)
    assert_array_equal(out, a.astype(np.float32) @ values.astype(np.float32), str(tile))


@pytest.mark.hopper
@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["dense", "int4", "int4 by f16", "int8"])
@pytest.mark.parametrize("part", range(4))
def test_each_of_hoppers_tiles_is_exact(kind, part):
    method = find_method(kind, "sm_90a")
    for tile in method.chooser.tiles[part::4]:
        # A few tiles with a long loop, and more than a wave of them.
        for down, across, k in (1, 3, 8200), (9, 18, 1032):
            size = down * tile.rows - 3, k, across * tile.columns - 8
            check_tile(kind, tile, method.list_cares(tile)[-1], "cuda", size)


@pytest.mark.parametrize("kind", ["int4 by f16", "int8"])
def test_wider_scales_keep_their_digits(kind):
    """Rounding a scale to bf16 first would give 3 for each of these."""
    method, scale = find_method(kind, "sm_90a"), 1 + 3 * 2.0**-10
    bits, dtype = (4, np.float16) if kind == "int4 by f16" else (8, np.float32)
    codes, scales = np.full((128, 16), 3, np.int8), np.full((1, 16), scale, dtype)
    weight = weft.pack(codes, scales, bits=bits, group_size=128)
    kernel = make_kernel(_matmul_kernels.matmul, weight.encoding, False)
    for tile in method.chooser.tiles[1:3]:
        a, out = np.eye(1, 128, dtype=BF16), np.empty((1, 16), np.float32)
        options = {"tile": tile, "care": method.list_cares(tile)[0], "device": "cpu"}
        kernel(a, *weight._arguments, None, None, None, out, **options)
        assert_array_equal(out, 3 * scale if tile.scales_sums else float(BF16(3 * scale)))


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float32])
@pytest.mark.parametrize("orders", ["CF", "FC"])
def test_operands_that_are_copied_first_are_exact(dtype, orders):
    a, b = integers(0, 1025, 1027), integers(1, 1027, 1029)
    left = weft.to_device(a.astype(dtype), "cuda") if orders[0] == "C" else None
    left = weft.to_device(a.T.astype(dtype, order="C"), "cuda").T if left is None else left
    right = weft.to_device(b.astype(dtype), "cuda") if orders[1] == "C" else None
    right = weft.to_device(b.T.astype(dtype, order="C"), "cuda").T if right is None else right
    # The last of these repeats a recorded call.
    for _ in range(3):
        assert_array_equal(weft.ops.matmul(left, right).numpy(), a.astype(np.float32) @ b)


@pytest.mark.cuda
@pytest.mark.parametrize("columns_first", [False, True])
def test_large_f32_operands_that_are_turned_first_are_exact(columns_first):
    a, b = integers(0, 2050, 260).astype(np.float32), integers(1, 260, 2049).astype(np.float32)
    left = weft.to_device(a, "cuda")
    right = weft.to_device(b.T.copy(), "cuda").T if columns_first else weft.to_device(b, "cuda")
    assert_array_equal(weft.ops.matmul(left, right).numpy(), a @ b)


@pytest.mark.parametrize(("is_packed", "rank"), [(True, 2), (False, 3)])
def test_a_bundle_for_hopper_holds_the_whole_choice(is_packed, rank):
    b = weft.ArrayType(weft.bf16, 2)
    if is_packed:
        b = weft.quantize(np.ones((256, 64), np.float16), bits=4, group_size=128)
    compiled = weft.compile(weft.ops.matmul, weft.ArrayType(weft.bf16, rank), b)
    assert compiled.export(target="sm_90a").count(b".entry") > 20
