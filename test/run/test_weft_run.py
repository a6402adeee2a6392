"""weft-run's arguments, files and errors."""

import json
import os
import re
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

MATMUL = Path(__file__).resolve().parents[2] / "examples" / "mali" / "matmul_f32.mlir"
A = np.arange(15, dtype=np.float32).reshape(5, 3)
B = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
OPERANDS = ["in:a.npy", "in:b.npy"]
RESULT = "out:c.npy:5x4"
DEVICES = [
    "cpu",
    pytest.param("vulkan", marks=pytest.mark.vulkan),
    pytest.param("cuda", marks=pytest.mark.cuda),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)


def call(words, env):
    command = ["weft-run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def run(*words, **env):
    result = call(words, env)
    assert result.returncode == 0, result.stderr
    return result.stdout


def snapshot():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refusal(*words, **env):
    """The message of a run that fails and leaves every file as it was."""
    before = snapshot()
    result = call(words, env)
    assert result.returncode == 1, result.stderr
    assert snapshot() == before
    return result.stderr


def add_kernel(element="f32", name="add", attributes=""):
    """Sets y = x + n, for up to 8 elements."""
    add = "arith.addi" if element.startswith("i") else "arith.addf"
    memory, tile = f"memref<?x{element}>", f"tensor<8x{element}>"
    return f"""
tile.kernel @{name}(%x: {memory}, %y: {memory} {attributes}, %n: {element}) {{
  %c0 = arith.constant 0 : index
  %t = tile.load %x[%c0] : {memory} -> {tile}
  %splat = tensor.splat %n : {tile}
  %sum = {add} %t, %splat : {tile}
  tile.store %sum, %y[%c0] : {tile}, {memory}
}}
"""


def save_kernel(text):
    Path("kernel.mlir").write_text(text)
    return ["kernel.mlir", "--device=cpu"]


def compile_matmul(target):
    subprocess.run(["weft-compile", MATMUL, "--target", target, "-o", "matmul.weft"], check=True)
    return Path("matmul.weft")


@pytest.mark.parametrize("device", DEVICES)
def test_runs_checks_and_times(device):
    report = run(MATMUL, "--device", device, "--check", "--time", *OPERANDS, RESULT).splitlines()
    np.testing.assert_array_equal(np.load("c.npy"), A @ B, strict=True)
    assert report[0].startswith(f"ran matmul_f32 on {device} (")
    assert device == "cpu" or re.search(r"target \S+, variant \d+ \(", report[0])
    assert report[1].startswith("20 elements match the CPU reference")
    assert re.fullmatch(r"median [\d.]+ ms over \d+ runs", report[2])


@pytest.mark.parametrize("device", DEVICES)
def test_keeps_the_order_and_byte_order_of_files(device):
    np.save("a.npy", np.asfortranarray(A))
    np.save("b.npy", B.astype(">f4"))
    np.save("c.npy", np.zeros((5, 4), ">f4", order="F"))
    run(MATMUL, "--device", device, "--check", *OPERANDS, "inout:c.npy")
    c = np.load("c.npy")
    np.testing.assert_array_equal(c, A @ B)
    assert c.dtype.str == ">f4"
    assert c.flags.f_contiguous


@pytest.mark.parametrize("device", DEVICES)
def test_empty_arrays(device):
    run(MATMUL, "--device", device, "--check", "random:5x0", "random:0x4", RESULT)
    np.testing.assert_array_equal(np.load("c.npy"), np.zeros((5, 4)))
    run(MATMUL, "--device", device, "--check", "random:0x3", "in:b.npy", "out:c.npy:0x4")
    assert np.load("c.npy").shape == (0, 4)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_every_npy_version(version):
    with Path("größe:1.npy").open("wb") as file:
        np.lib.format.write_array(file, A, version)
    run(MATMUL, "--device=cpu", "in:größe:1.npy", "in:b.npy", "out:c:1.npy:5x4")
    np.testing.assert_array_equal(np.load("c:1.npy"), A @ B)


@pytest.mark.parametrize("dtype", ["uint16", "V2"])
def test_passes_bf16_as_bits(dtype):
    np.save("x.npy", np.array([0x3F80, 0x4000], np.uint16).view(dtype))
    run(*save_kernel(add_kernel("bf16")), "in:x.npy", "out:y.npy:2", "-0.5")
    expected = np.array([0x3F00, 0x3FC0], np.uint16)
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_names_the_way_to_pass_bf16():
    np.save("x.npy", np.zeros(2, np.float16))
    message = refusal(*save_kernel(add_kernel("bf16")), "in:x.npy", "out:y.npy:2", "0")
    assert "float16, but the kernel takes bf16; save the bits as uint16" in message


def save_weight(path, codes, scales):
    """64 rows and 2 columns of int8 are one tile, in which each column is contiguous."""
    format_ = {"version": 1, "layout": "tile_interleave", "bits": 8, "group_size": 64}
    format_ = json.dumps(format_ | {"interleave": PACKING, "shape": [64, 2]})
    data = codes.tobytes("F") + scales.tobytes()
    checksum = str(zlib.crc32(format_.encode() + data))
    header = {
        "__metadata__": {"weft.format:w": format_, "weft.crc32:w": checksum},
        "w.codes": {"dtype": "U8", "shape": [128], "data_offsets": [0, 128]},
        "w.scales": {"dtype": "F32", "shape": [1, 2], "data_offsets": [128, 136]},
    }
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


PACKING = "rows_per_tile = 64, columns = 2"
DEQUANTIZE = f"""
!w = memref<?x?xi8, #tile.interleave<{PACKING}>>
tile.kernel @dequantize(%w: !w, %scales: memref<1x2xf32>, %out: memref<64x2xf32>) {{
  %0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %q = tile.load %w[%0, %0] : !w -> tensor<64x2xi8>
  %s = tile.load %scales[%0, %0] : memref<1x2xf32> -> tensor<1x2xf32>
  %t = tile.fma %q, %s, %zero : tensor<64x2xi8>, tensor<1x2xf32>, f32 -> tensor<64x2xf32>
  tile.store %t, %out[%0, %0] : tensor<64x2xf32>, memref<64x2xf32>
}}
"""


def test_passes_the_parts_of_a_saved_weight():
    codes, scales = np.arange(-64, 64, dtype=np.int8).reshape(64, 2), np.float32([[0.5, -3]])
    save_weight("w.safetensors", codes, scales)
    rest = ["scales:w.safetensors:w", "out:out.npy:64x2"]
    run(*save_kernel(DEQUANTIZE), "codes:w.safetensors", *rest)
    np.testing.assert_array_equal(np.load("out.npy"), codes * scales)
    assert "has no zeros" in refusal(*save_kernel(DEQUANTIZE), "zeros:w.safetensors", *rest)
    other = save_kernel(DEQUANTIZE.replace("columns = 2", "columns = 4"))
    assert "columns = 4" in refusal(*other, "codes:w.safetensors", *rest)


def test_random_arrays_repeat_and_differ_between_arguments():
    np.save("eye.npy", np.eye(16, dtype=np.float32))
    for name in ["first", "again"]:
        run(MATMUL, "--device=cpu", "random:16x16", "in:eye.npy", f"out:{name}.npy:16x16")
    run(MATMUL, "--device=cpu", "in:eye.npy", "random:16x16", "out:second.npy:16x16")
    first = np.load("first.npy")
    np.testing.assert_array_equal(first, np.load("again.npy"))
    assert not np.array_equal(first, np.load("second.npy"))
    assert -1 <= first.min() < -0.9
    assert 0.9 < first.max() <= 1
    assert "20 elements" in run(MATMUL, "--device=cpu", "--check", *OPERANDS, "random:5x4")


def test_unwritten_elements_are_nan():
    run(*save_kernel(add_kernel()), "random:0", "out:y.npy:10", "1e3")
    np.testing.assert_array_equal(np.load("y.npy"), [1000] * 8 + [np.nan] * 2)


def test_timing_does_not_change_what_is_saved():
    np.save("x.npy", np.arange(3, dtype=np.int8))
    kernel = save_kernel(add_kernel("i8", attributes="{tile.in_place = 0}"))
    run(*kernel, "--check", "--time", "in:x.npy", "inout:./x.npy", "-128")
    assert np.load("x.npy").tolist() == [-128, -127, -126]


@pytest.mark.parametrize(
    ("element", "number", "message"),
    [
        ("i8", "128", "is 128, but i8 holds -128 to 127"),
        ("i64", "-9223372036854775809", "i64 holds"),
        ("i32", "1.5", "must be an integer, but is '1.5'"),
        ("f16", "70000", "doesn't fit f16"),
        ("f32", "in:a.npy", "must be a number"),
        ("f32", "", "must be a number"),
    ],
)
def test_refuses_bad_scalars(element, number, message):
    assert message in refusal(*save_kernel(add_kernel(element)), "random:2", "out:y.npy:2", number)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (OPERANDS, "expected 3 arguments (a, b, c), but got 2"),
        (["3", "in:b.npy", RESULT], "argument 0 ('a') must be an array"),
        (["random:15", "in:b.npy", RESULT], "must have rank 2, but has rank 1"),
        (["random:5x2", "in:b.npy", RESULT], "b needs a row for each column of a; argument 0"),
        (["random:5by3", "in:b.npy", RESULT], "needs a shape such as 64x32"),
        (["random:5x-3", "in:b.npy", RESULT], "needs a shape such as 64x32"),
        (["random:5x3:1", "in:b.npy", RESULT], "needs a stride for each extent"),
        (["random:5x3:3,1+-1", "in:b.npy", RESULT], "needs a stride for each extent"),
        ([*OPERANDS, "random:5x4:0,1"], "argument 2 ('c')"),
        (["scales:a.npy", "in:b.npy", RESULT], "can't use 'a.npy'"),
        (["random:9999999x9999999", "in:b.npy", RESULT], "doesn't fit this machine"),
        (["in:none.npy", "in:b.npy", RESULT], "'none.npy': No such file"),
        (["out:d.npy:5x3", "in:b.npy", RESULT], "is never written by the kernel"),
        ([*OPERANDS, "out:c.npy"], "needs a shape"),
        ([*OPERANDS, "in:c.npy"], "pass it with out: or inout:"),
        ([*OPERANDS, "inout:./b.npy"], "argument 2 ('c') overlaps argument 1 ('b')"),
        ([*OPERANDS, "out:a.npy:5x4"], "argument 2 ('c') overlaps argument 0 ('a')"),
        ([*OPERANDS, "out:none/c.npy:5x4"], "can't be saved to 'none/c.npy'"),
        ([*OPERANDS, "out:.:5x4"], "Is a directory"),
        ([*OPERANDS, RESULT, "--fast"], "unknown option '--fast'"),
        ([*OPERANDS, RESULT, "--kernel"], "--kernel needs a value"),
        ([*OPERANDS, RESULT, "--kernel", "other"], "other"),
        ([*OPERANDS, RESULT, "--device", "tpu"], "unknown device 'tpu'"),
        ([*OPERANDS, RESULT, "--target", "sm_13"], "sm_13"),
    ],
)
def test_refuses_bad_command_lines(words, message):
    assert message in refusal(MATMUL, "--device=cpu", *words)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (A.astype(np.float64), "float64, but the kernel takes f32; save it as float32"),
        (A.astype(np.int32), "int32, but the kernel takes f32"),
        (A.astype(str), "is not a number"),
        (A.astype(object), "is not a number"),
        (np.zeros(3, "f4,f4"), "records"),
        (np.zeros([1] * 9, np.float32), "past the limit of 8"),
    ],
)
def test_converts_no_array(array, message):
    np.save("a.npy", array)
    assert message in refusal(MATMUL, "--device=cpu", *OPERANDS, RESULT)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a .npy file"),
        (lambda data: data[:40], "cut short"),
        (lambda data: data[:-1], "its 59 bytes of data are not an array of float32"),
        (lambda data: data.replace(b"NUMPY\x01", b"NUMPY\x04"), "version 4"),
        (lambda data: data.replace(b"shape", b"shake"), "its header is not"),
    ],
)
def test_refuses_damaged_arrays(damage, message):
    Path("a.npy").write_bytes(damage(Path("a.npy").read_bytes()))
    assert message in refusal(MATMUL, "--device=cpu", *OPERANDS, RESULT)


def test_picks_one_of_several_kernels():
    kernel = save_kernel(add_kernel(name="first") + add_kernel(name="second"))
    arguments = ["random:2", "out:y.npy:2", "0"]
    assert "second" in refusal(*kernel, *arguments)
    assert "ran second" in run(*kernel, "--kernel", "second", *arguments)


def test_reads_source_from_windows():
    Path("matmul.mlir").write_text(MATMUL.read_text(), "utf-8-sig", newline="\r\n")
    run("matmul.mlir", "--device=cpu", *OPERANDS, RESULT)
    np.testing.assert_array_equal(np.load("c.npy"), A @ B)


@pytest.mark.parametrize("device", DEVICES)
def test_names_and_paths_may_hold_any_text(device):
    source, result = Path("größe 和.mlir"), "résultat: é.npy"
    source.write_text("// Σ — 合計\r\n" + add_kernel(name='"añadir */ \\0A.x"'), encoding="utf-8")
    np.save("données.npy", np.float32([1, 2]))
    run(source, "--device", device, "in:données.npy", f"out:{result}:2", 1)
    assert np.load(result).tolist() == [2, 3]
    compiler = ["weft-compile", source, "--target", "sm_80", "--emit", "ptx", "-o", "código.ptx"]
    subprocess.run(compiler, check=True)
    assert re.search(
        r"\.entry weft_a_+adir_+x\w*\(", Path("código.ptx").read_text(encoding="ascii")
    )


def test_refuses_bad_input_files():
    assert "expected a .mlir file or a bundle" in refusal()
    assert "can't read 'none.mlir'" in refusal("none.mlir")
    assert "kernel.mlir:1:" in refusal(*save_kernel("tile.kernel @broken("))
    Path("empty.weft").touch()
    assert "not a Weft bundle" in refusal("empty.weft")


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_runs_a_bundle(device):
    options = ["--device=cpu"] if device == "cpu" else []
    assert f"on {device}" in run(compile_matmul("vulkan"), *options, "--check", *OPERANDS, RESULT)
    np.testing.assert_array_equal(np.load("c.npy"), A @ B)


def test_refuses_bad_bundles():
    bundle = compile_matmul("vulkan")
    assert "compiled for vulkan, not sm_80" in refusal(bundle, "--target=sm_80", *OPERANDS, RESULT)
    bundle.write_bytes(bundle.read_bytes()[:-1])
    assert "'matmul.weft': the bundle is damaged" in refusal(bundle, *OPERANDS, RESULT)


@pytest.mark.vulkan
def test_refuses_a_device_that_does_not_suit():
    words = [MATMUL, "--device=vulkan", *OPERANDS, RESULT]
    assert "sm_80 needs a cuda device" in refusal(*words, "--target=sm_80")
    assert "WEFT_VULKAN_DEVICE='abacus'" in refusal(*words, WEFT_VULKAN_DEVICE="abacus")


def test_without_drivers():
    hidden = {"CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"}
    assert "libcuda.so.1" in refusal(MATMUL, "--device=cuda", *OPERANDS, RESULT, **hidden)
    assert "libvulkan.so.1" in refusal(MATMUL, "--device=vulkan", *OPERANDS, RESULT, **hidden)
    assert "on cpu" in run(MATMUL, *OPERANDS, RESULT, **hidden)
