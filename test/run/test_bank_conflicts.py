"""Nsight Compute counts the bank conflicts that `--report` predicts."""

import csv
import re
import shutil

import pytest
from harness import EXAMPLES, call, place, report
from matmul_kernels import Matmul

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute"),
]
# These count what the addresses cause; the hardware's counters add clashes with other traffic.
WAVEFRONTS = "memory_l1_wavefronts_shared"
IDEAL = "memory_l1_wavefronts_shared_ideal"

UNSWIZZLED_TRANSPOSE = """
!matrix = memref<64x64xf32>
!buffer = memref<64x64xf32, #tile.layout<(64,64):(64,1)>, #tile.shared>
!columns = tensor<64x64xf32, #tile.distribution<((64,2),32):((1,2048),64), [64, 64]>>
tile.kernel @transpose(%x: !matrix, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %buffer = tile.alloc : !buffer
  %tile = tile.load %x[%c0, %c0] : !matrix -> tensor<64x64xf32>
  tile.store %tile, %buffer[%c0, %c0] : tensor<64x64xf32>, !buffer
  %columns = tile.load %buffer[%c0, %c0] : !buffer -> !columns
  %turned = tile.view %y[:, :] order [1, 0] : !matrix -> memref<64x64xf32, #tile.window<2>>
  tile.store %columns, %turned[%c0, %c0] : !columns, memref<64x64xf32, #tile.window<2>>
}"""


def predict(kernel):
    return sum(map(int, re.findall(r"(\d+) bank conflicts", report(kernel, "sm_80"))))


def measure(kernel, folder, *shapes):
    log = folder / "log.csv"
    call(
        *("ncu", "--clock-control", "none", "--csv", "--page", "raw", "--log-file", log),
        *("--metrics", f"{WAVEFRONTS},{IDEAL}"),
        *("weft-run", place(kernel, folder), "--target", "sm_80"),
        *(f"random:{shape}" for shape in shapes),
    )
    lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
    row = list(csv.DictReader(lines))[-1]
    wavefronts, ideal = (int(row[name].replace(",", "")) for name in (WAVEFRONTS, IDEAL))
    assert ideal > 0
    return wavefronts - ideal


def test_matmul_has_none(tmp_path):
    kernel = EXAMPLES / "matmul.mlir"
    assert measure(kernel, tmp_path, *["1024x1024"] * 3) == predict(kernel) == 0


@pytest.mark.parametrize("type_", ["i8", "f16", "f32"])
def test_transpose_has_none(type_, tmp_path):
    kernel = (EXAMPLES / "transpose.mlir").read_text().replace("f32", type_)
    assert measure(kernel, tmp_path, "1024x1024", "1024x1024") == predict(kernel) == 0


def test_unswizzled_matmul_has_those_predicted(tmp_path):
    # One block takes one step along K, as the report counts.
    kernel = Matmul(swizzle="0, 0, 0, bytes").text()
    assert measure(kernel, tmp_path, "128x64", "64x128", "128", "128x128") == predict(kernel) > 0


def test_unswizzled_transpose_has_those_predicted(tmp_path):
    kernel = UNSWIZZLED_TRANSPOSE
    assert measure(kernel, tmp_path, "64x64", "64x64") == predict(kernel) > 0
