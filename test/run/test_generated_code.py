"""What ptxas, spirv-val and the report say of the code. No GPU is needed."""

import json
import re
import shutil

import pytest
from harness import EXAMPLES, assemble, call, compile_to, report
from matmul_kernels import FMA_SHAPES, GROUP_SHAPES, INT8, UNSTAGED, WARP_SHAPES, Matmul

needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
needs_spirv_val = pytest.mark.skipif(not shutil.which("spirv-val"), reason="needs spirv-val")
MATMUL = EXAMPLES / "matmul.mlir"


def assert_clean(log):
    assert " 0 bytes spill stores, 0 bytes spill loads" in log
    assert "serialized" not in log
    assert "setmaxnreg" not in log


def count_variants(kernel, target):
    passes = [f"--tile-attach-target=target={target}", "--tile-normalize"]
    return call("weft-opt", kernel, *passes, "--tile-legalize-contiguity").count("tile.kernel @")


def conflicts(text):
    counts = [int(count) for count in re.findall(r"(\d+) bank conflicts", text)]
    assert len(counts) >= 2, text
    return sum(counts)


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("variant", range(8))
def test_example_neither_spills_nor_serializes(target, variant):
    ptx, log = assemble(MATMUL, target, variant)
    assert_clean(log)
    assert ("wgmma.mma_async" if target == "sm_90a" else "mma.sync") in ptx


def test_example_has_eight_variants():
    assert count_variants(MATMUL, "sm_90a") == 8


@needs_ptxas
@pytest.mark.parametrize("kernel", GROUP_SHAPES, ids=str)
def test_variations_keep_wgmma_and_tma(kernel):
    text = kernel.text()
    if kernel == UNSTAGED:
        # Only its result can take TMA, and only if blocks don't split it.
        assert_clean(assemble(text, "sm_90a")[1])
        text = text.replace("%c: !out) {", "%c: !out) attributes {tile.splits = 1} {")
    ptx, log = assemble(text, "sm_90a")
    assert_clean(log)
    assert "wgmma.mma_async" in ptx
    assert "cp.async.bulk.tensor" in ptx


@needs_ptxas
@pytest.mark.parametrize("kernel", [*GROUP_SHAPES[::3], *WARP_SHAPES, INT8], ids=str)
def test_variations_keep_mma_sync(kernel):
    ptx, log = assemble(kernel.text(), "sm_89")
    assert_clean(log)
    assert "mma.sync" in ptx


@needs_ptxas
@pytest.mark.parametrize("kernel", FMA_SHAPES, ids=str)
def test_f32_stays_exact(kernel):
    ptx, _ = assemble(kernel.text(), "sm_80")
    assert "fma.rn.f32" in ptx
    assert "mma.sync" not in ptx


@needs_spirv_val
@pytest.mark.parametrize("name", ["mali/matmul_f32", "mali/matmul_f16", "transpose"])
def test_every_variant_is_valid_spirv(name):
    kernel = EXAMPLES / f"{name}.mlir"
    for variant in range(count_variants(kernel, "mali-g610")):
        assert assemble(kernel, "mali-g610", variant)[1] == ""


@pytest.mark.parametrize("variant", range(4))
def test_matmul_has_no_bank_conflicts(variant):
    assert conflicts(report(MATMUL, "sm_80", variant)) == 0


@pytest.mark.parametrize("type_", ["i8", "f16", "f32"])
def test_transpose_has_no_bank_conflicts(type_):
    kernel = (EXAMPLES / "transpose.mlir").read_text().replace("f32", type_)
    assert conflicts(report(kernel, "sm_80")) == 0


def test_pinning_no_swizzle_brings_conflicts():
    # Four warps read 64 matrices of each operand, and a matrix's eight rows share their banks.
    text = report(Matmul(swizzle="0, 0, 0, bytes", out_type="f32").text(), "sm_80")
    assert conflicts(text) == 2 * 4 * 64 * 7


def test_a_full_block_leaves_no_room_for_a_producer():
    kernel = Matmul().text().replace("%c: !out) {", "%c: !out) attributes {tile.threads = 1024} {")
    text = compile_to(kernel, "sm_90a", "--variant", "fastest", "--emit", "reflection", "-o", "-")
    assert json.loads(text)["threads"] == 1024


def test_narrow_stores_of_a_transposed_tile_are_coalesced():
    kernel = (EXAMPLES / "transpose.mlir").read_text().replace("64", "32")
    kernel = kernel.replace("%y: !matrix) {", "%y: !matrix) attributes {tile.threads = 32} {")
    assert "conversion: through shared memory" in report(kernel, "sm_80", "general")


def test_documented_report_is_current():
    manual = (EXAMPLES.parent / "docs" / "compiling.md").read_text()
    assert report(EXAMPLES / "transpose.mlir", "sm_80") in manual


def test_a_single_row_still_spreads_over_warps():
    assert "128 threads hold tiles" in report(Matmul(1, 256, 32).text(), "sm_80")
