"""Pins, from `weft.experimental` and from MLIR."""

import runpy
import subprocess

import numpy as np
import pytest
from kernels import ROOT
from numpy.testing import assert_array_equal

import weft
from weft.experimental import distributed, pin, swizzled

F16 = weft.ArrayType(weft.f16, 2)
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "pinned.py"))
# Each of 32 threads has a row of a 32x8 tile.
ROW_EACH = weft.Layout((32, 8), (1, 32))


@pytest.fixture(params=["python", "mlir"])
def example(request):
    if request.param == "mlir":
        return weft.compile(ROOT / "examples" / "pinned.mlir")
    return weft.compile(EXAMPLE["pinned"], F16, F16, F16, on_nvidia=True)


def report(kernel, target, variant="fastest"):
    output = weft._compiling.compiler.Output.REPORT
    return weft._compiling.compiler.run(kernel._source(target), target, output, variant).decode()


def assert_multiplies(kernel, m, n, k, order="C", **options):
    rng = np.random.default_rng(k)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16, order) for shape in [(m, k), (k, n)])
    c = np.full((m, n), np.nan, np.float16)
    kernel(a, b, c, **options)
    assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_the_examples_pins_are_followed(example, target, tmp_path):
    text = report(example, target)
    assert "128 threads hold tiles" in text
    a, b = (line for line in text.splitlines() if "bytes in 3 stages" in line)
    assert "swizzle(2,3,3)" in a and "swizzle(3,3,3)" in b
    assert "conversion: through shared memory" in text
    (tmp_path / "a.ptx").write_text(example.ptx(target, variant="fastest"))
    subprocess.run(["ptxas", "-O0", f"-arch={target}", "a.ptx"], cwd=tmp_path, check=True)


def test_a_pinned_exchange_comes_before_the_results_buffer(example):
    text = report(example, "sm_90a+max_shared_bytes=101376")
    assert "bytes in 3 stages" in text and "conversion: through shared memory" in text


def test_the_reference_ignores_pins(example):
    assert_multiplies(example, 20, 24, 72, device="cpu")


@pytest.mark.cuda
@pytest.mark.parametrize(("k", "order"), [(8, "C"), (328, "C"), (200, "F"), (67, "C")])
def test_the_examples_on_cuda(example, k, order):
    assert_multiplies(example, 2600, 520, k, order, device="cuda")


@pytest.mark.vulkan
def test_the_example_on_vulkan():
    assert_multiplies(EXAMPLE["pinned"], 130, 72, 72, on_nvidia=False, device="vulkan")


def test_a_variant_with_no_pipeline_reports_that(example):
    assert "the pin 'tile.stages' can't be followed" in report(example, "sm_80", "general")


@weft.kernel
def product(a, b, c, *, pins=(), swizzle=None, size=128):
    pin(**dict(pins))
    for m, n in weft.tiles(c.shape, (size, size)):
        sums = weft.zeros((size, size), weft.f32)
        for k in range(0, a.shape[1], 64):
            sums += swizzled(a.load((m, k), (size, 64)), swizzle) @ b.load((k, n), (64, size))
        c.store((m, n), sums.to(c.dtype))


def compile_product(swizzle=None, **pins):
    return weft.compile(product, F16, F16, F16, pins=tuple(pins.items()), swizzle=swizzle)


def test_each_pin_becomes_an_attribute():
    pins = {"threads": 256, "stages": 2, "splits": 1, "resident_blocks": 1, "multicast": 2}
    kernel = compile_product(**pins, tiles_in_flight=2)
    assert all(f"tile.{name} = {count}" in kernel.ir() for name, count in pins.items())
    assert "256 threads hold tiles" in report(kernel, "sm_90a")
    assert "attributes" not in compile_product(stages=None).ir()


@pytest.mark.parametrize(
    ("target", "pins", "message"),
    [
        ("mali-g610", {"stages": 2}, "'tile.stages' .* hardware that mali-g610 lacks"),
        ("mali-g610", {"resident_blocks": 2}, "'tile.resident_blocks' .* hardware that"),
        ("mali-g610", {"swizzle": weft.Swizzle(3, 4, 3)}, "'tile.swizzle' .* hardware that"),
        ("sm_80", {"splits": 1, "stream_k": 2}, "'tile.splits = 1' forbids"),
        ("sm_80", {"multicast": 2}, "'tile.multicast' .* hardware that"),
        ("sm_80", {"tiles_in_flight": 2}, "'tile.tiles_in_flight' .* hardware that"),
        ("sm_90a", {"stages": 9}, "bytes of shared memory, but sm_90a has"),
        ("sm_90a", {"stages": 4, "resident_blocks": 2}, "blocks of at most 115712 bytes"),
        ("sm_90a", {"splits": 2, "multicast": 2}, "'tile.multicast' .* no split of K"),
        ("sm_90a", {"splits": 2, "tiles_in_flight": 2}, "'tile.tiles_in_flight' .* TMA stores"),
        ("sm_90a", {"swizzle": weft.Swizzle(2, 5, 2)}, "can't read this buffer as pinned"),
    ],
)
def test_a_pin_that_cannot_be_followed_is_an_error(target, pins, message):
    with pytest.raises(weft.CompileError, match=message):
        report(compile_product(**pins), target)


def test_a_fallback_variant_refuses_what_the_target_lacks():
    with pytest.raises(weft.CompileError, match="hardware that sm_80 lacks"):
        report(compile_product(multicast=2), "sm_80", "general")


@weft.kernel
def apply(x, y, *, body):
    y.store((0, 0), body(x))


def load(x):
    return x.load((0, 0), (32, 8))


def pin_in_a_loop(x):
    for _ in range(x.shape[0]):
        pin(stages=2)


def pin_twice(x):
    pin(stages=2)
    pin(stages=3)


def pin_stages(x):
    pin(stages=2)
    return load(x)


def pin_other_threads(x):
    pin(threads=64)
    return distributed(load(x), ROW_EACH)


SWIZZLE = weft.Swizzle(1, 4, 3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: pin(stage=2), "there is no pin 'stage'; choose among threads, stages"),
        (lambda x: pin(stages=0), "'stages' goes from 1 to 64, but is 0"),
        (lambda x: pin(multicast=True), "a compile-time integer or None, not True"),
        (lambda x: pin(stages=x.shape[0]), "a compile-time integer or None, not a scalar"),
        (pin_in_a_loop, "put it outside loops and conditions"),
        (pin_twice, "'stages' is 3 here, but was pinned to 2"),
        (pin_stages, "it needs a pipeline of 2 stages"),
        (lambda x: swizzled(load(x) + 1, SWIZZLE), "goes directly on a tile's load"),
        (lambda x: swizzled(load(x), (1, 4, 3)), "expected a weft.Swizzle"),
        (lambda x: swizzled(swizzled(load(x), SWIZZLE), SWIZZLE), "already has a swizzle"),
        (lambda x: swizzled(load(x), weft.Swizzle(3, 4, 1)), "has fields that overlap"),
        (lambda x: swizzled(load(x), SWIZZLE), "needs a load that goes through shared memory"),
        (lambda x: swizzled(x.load((0, 0), (8, 8), clamp=True), SWIZZLE), "takes no swizzle"),
        (lambda x: distributed(x[0, 0], ROW_EACH), "only a tile has a distribution"),
        (lambda x: distributed(load(x), "(32,8):(1,32)"), "expected a weft.Layout"),
        (lambda x: distributed(load(x), weft.Layout(256)), "expected two modes"),
        (lambda x: distributed(load(x), weft.Layout((32, 4))), "covers 4 of the 8 elements"),
        (lambda x: distributed(load(x), weft.Layout((32, 4)), (32, 4)), "does not cover a tile"),
        (pin_other_threads, "distributed over 32 threads, but the kernel has 64"),
    ],
)
def test_a_bad_pin_is_refused_at_its_place(body, message):
    with pytest.raises(weft.CompileError, match=message) as caught:
        report(weft.compile(apply, F16, F16, body=body), "sm_80")
    assert "test_pins.py" in str(caught.value)


def test_a_distribution_spreads_to_the_ops_around_it(device):
    def body(x):
        return distributed(load(x) + 1, ROW_EACH) * 2

    kernel = weft.compile(apply, F16, F16, body=body)
    text = report(kernel, "sm_80")
    assert "32 threads hold tiles" in text and "conversion" not in text
    x, y = np.arange(256, dtype=np.float16).reshape(32, 8), np.zeros((32, 8), np.float16)
    kernel(x, y, device=device)
    assert_array_equal(y, (x + 1) * 2)


def test_a_store_keeps_a_padded_distribution_however_scattered(device):
    def body(x):
        return distributed(x.load((0, 0), (30, 24)), weft.Layout((32, 32), (32, 1)), (32, 32))

    kernel = weft.compile(apply, F16, F16, body=body)
    assert "store y: 2 bytes a thread" in report(kernel, "sm_80")
    x, y = np.arange(1024, dtype=np.float16).reshape(32, 32), np.zeros((32, 32), np.float16)
    kernel(x, y, device=device)
    assert_array_equal(y, np.pad(x[:30, :24], ((0, 2), (0, 8))))
