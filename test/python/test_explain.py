"""Reports on a call, and scheduled IR that is edited and launched."""

import re
import shutil

import numpy as np
import pytest
from kernels import integers
from numpy.testing import assert_array_equal

import weft
from weft.experimental import scheduled_ir

MATRIX = weft.ArrayType(weft.f32, 2)
REGISTERS = r"(\d+) registers and (\d+) bytes of spills a thread, says "
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
GPUS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("vulkan", "cuda")]


@weft.kernel
def turn(x, unused, out, step: float = 1.0, *, B=32):
    for m, n in weft.tiles(x.shape, (B, B)):
        out.store((n, m), 3 * x.load((m, n), (B, B)).T + step)


def make_call(order="C"):
    return np.asarray(integers(64, 96), order=order), None, np.zeros((96, 64), np.float32)


def test_explaining_launches_nothing():
    x, _, out = call = make_call("F")
    report = turn.explain(*call, target="mali-g610", B=16)
    assert report.startswith("turn on mali-g610, variant: x column-major, out row-major\n")
    assert report.count("variant:") == 1
    assert not out.any()
    compiled = weft.compile(turn, *call, B=16)
    assert compiled.explain(x, step=1.0, out=out, target="mali-g610") == report


def test_a_type_stands_for_a_dense_array():
    compiled = weft.compile(turn, MATRIX, None, MATRIX)
    report = turn.explain(MATRIX, None, MATRIX, weft.f32, target="vulkan")
    assert report == compiled.report("vulkan", variant="fastest")
    assert compiled.report("vulkan").startswith(report)
    assert "variant: general" in compiled.report("vulkan", variant="general")


@pytest.mark.vulkan
def test_the_target_is_that_of_the_call():
    x, _, out = make_call()
    report = turn.explain(weft.to_device(x, "vulkan"), None, weft.to_device(out, "vulkan"))
    assert re.search(r" on vulkan(-discrete)?\+", report)


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(ValueError, match="the cpu device interprets it"):
        turn.explain(*make_call(), device="cpu")
    with pytest.raises(TypeError, match="missing a required argument: 'out'"):
        turn.explain(MATRIX, None, target="sm_80")
    with pytest.raises(TypeError, match="takes x, out, step, once each"):
        weft.compile(turn, *make_call()).explain(MATRIX, target="sm_80")


@needs_ptxas
def test_ptxas_counts_registers_and_spills():
    @weft.kernel
    def normalize(x, out, *, N):
        weft.experimental.pin(threads=32)
        row = x.load(0, N)
        out.store(0, row - row.max())

    def count(size):
        vector = weft.ArrayType(weft.f32, 1)
        report = normalize.explain(vector, vector, N=size, target="sm_86")
        return tuple(map(int, re.search(REGISTERS + "ptxas", report).groups()))

    registers, spills = count(32 * 64)
    assert 64 < registers < 255
    assert spills == 0
    assert count(32 * 320)[1] >= 4 * (320 - 255)


@pytest.mark.cuda
def test_the_driver_counts_registers():
    report = turn.explain(*make_call(), device="cuda")
    registers, spills = map(int, re.search(REGISTERS + "the driver", report).groups())
    assert 8 <= registers <= 255
    assert spills == 0


def edit_variant(text, old, new):
    portable, variant = text.split("tile.kernel @turn_v")
    assert re.search(old, variant), variant
    return f"{portable}tile.kernel @turn_v{re.sub(old, new, variant)}"


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("order", "CF")
def test_an_edited_schedule_runs(device, order):
    x, _, out = make_call(order)
    text = scheduled_ir(turn, x, None, out, device=device)
    edited = weft.compile(edit_variant(text, r"3\.000000e\+00", "5.0"))
    edited(x, out, 1.0, device=device)
    assert_array_equal(out, 5 * x.T + 1)
    # The reference, and a call that the guard refuses, take the portable kernel.
    edited(x, out, 1.0, device="cpu")
    assert_array_equal(out, 3 * x.T + 1)
    edited(x[::2, ::2], out[:48, :32], 2.0, device=device)
    assert_array_equal(out[:48, :32], 3 * x[::2, ::2].T + 2)


@pytest.mark.cuda
def test_a_pipelined_product_runs_from_its_schedule():
    a, b = (integers(256, 256, seed=seed).astype(np.float16) for seed in (0, 1))
    out = np.zeros((256, 256), np.float32)
    product = weft.compile(weft.ops.matmul, a, b, out_dtype=weft.f32)
    weft.compile(scheduled_ir(product, a, b, out, device="cuda"))(a, b, out, device="cuda")
    assert_array_equal(out, a.astype(np.float32) @ b)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_an_unedited_schedule_gives_the_same_instructions(target):
    half = weft.ArrayType(weft.f16, 2)
    product = weft.compile(weft.ops.matmul, half, half)
    again = weft.compile(scheduled_ir(product, half, half, half, target=target))
    ours, theirs = (
        re.findall(r"^\s+([a-z][\w.:]+)\s", kernel.ptx(target, variant="fastest"), re.MULTILINE)
        for kernel in (product, again)
    )
    assert len(ours) > 100
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"tile\.barrier", "", "barrier"),
        (r"16 <= alignment\(0\)", "1", "replaces no variant"),
        (r"tile\.alignment = 16", "tile.alignment = 32", "the guard vouches for 'x'"),
        (r"(tile\.store %\w+, )%out", r"\1%x", "writes 'x', which the portable kernel doesn't"),
    ],
)
def test_a_wrong_edit_is_refused(old, new, message):
    text = edit_variant(scheduled_ir(turn, *make_call(), target="sm_80"), old, new)
    with pytest.raises(weft.CompileError, match=message) as refusal:
        weft.compile(text).ptx("sm_80", variant="fastest")
    assert re.search(r"<mlir>:\d+", str(refusal.value))


def test_a_schedule_suits_one_target():
    edited = weft.compile(scheduled_ir(turn, *make_call(), target="sm_80"))
    with pytest.raises(weft.CompileError, match="scheduled for sm_80, not sm_86"):
        edited.ptx("sm_86")
