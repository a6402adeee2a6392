"""The tools' outputs destroy nothing, and are written whole or not at all."""

import subprocess

import pytest
from harness import EXAMPLES

SOURCE = EXAMPLES / "transpose.mlir"
COMMANDS = [
    ["weft-opt", SOURCE, "--tile-attach-target=target=sm_80", "-o", "out"],
    ["weft-compile", SOURCE, "--target", "vulkan", "--variant", "0", "-o", "out"],
    ["weft-run", SOURCE, "--device", "cpu", "random:32x32", "out:out:32x32"],
    ["weft-layout", "(8,8):(8,1)", "--svg", "out"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_write_that_stops_halfway(command, tmp_path):
    (tmp_path / "out").write_text("precious")
    # As on a full disk, a write fails once the file has 512 bytes.
    limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh", *command]
    result = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert "cannot write 'out'" in result.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out": "precious"}


def shell(script, folder):
    return subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)


def test_a_redirected_output_keeps_the_rest_of_its_file(tmp_path):
    command = f"weft-compile {SOURCE} --target vulkan --emit reflection -o /dev/stdout"
    shell(f"echo before > log; {{ {command}; echo after; }} >> log", tmp_path)
    lines = (tmp_path / "log").read_text().splitlines()
    assert [*lines[:2], lines[-1]] == ["before", "{", "after"]


def test_a_source_is_not_replaced_by_its_code(tmp_path):
    result = shell(f"cp {SOURCE} k.mlir; weft-compile k.mlir --target vulkan -o ./k.mlir", tmp_path)
    assert "would replace the source" in result.stderr
    assert (tmp_path / "k.mlir").read_text() == SOURCE.read_text()


def test_a_link_to_another_output_is_refused(tmp_path):
    (tmp_path / "k.mlir").write_text("""
    tile.kernel @k(%a: memref<1xi32>, %b: memref<1xi32>, %i: index, %x: i32) {
      tile.store %x, %a[%i] : i32, memref<1xi32>
      tile.store %x, %b[%i] : i32, memref<1xi32>
    }""")
    (tmp_path / "link.npy").symlink_to("a.npy")
    result = shell("weft-run k.mlir --device cpu out:a.npy:1 out:link.npy:1 0 7", tmp_path)
    assert result.returncode == 1
    assert not (tmp_path / "a.npy").exists()


@pytest.mark.parametrize("tool", ["weft-run", "weft-profile"])
def test_a_report_that_cannot_be_written(tool, tmp_path):
    result = shell(f"{tool} --help > /dev/full", tmp_path)
    assert "cannot write standard output" in result.stderr


def test_a_check_says_how_much_of_it_was_nan(tmp_path):
    (tmp_path / "k.mlir").write_text("""
    tile.kernel @k(%y: memref<8xf32>, %i: index) {
      %old = tile.load %y[%i] : memref<8xf32> -> tensor<8xf32>
      %new = arith.addf %old, %old : tensor<8xf32>
      tile.store %new, %y[%i] : tensor<8xf32>, memref<8xf32>
    }""")
    result = shell("weft-run k.mlir --device cpu --check out:y.npy:8 0", tmp_path)
    assert "8 of them should be NaN" in result.stdout
