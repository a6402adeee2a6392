"""Bad kernels point at their line, and bad calls name their argument."""

import runpy
import textwrap
from pathlib import Path

import numpy as np
import pytest
from kernels import axpy, copy, integers

import weft

# In each body, the line at fault ends in `#`.
BAD_BODIES = [
    ("try: #\n  pass\nfinally:\n  pass", "can't contain this statement: try"),
    ("with x: #\n  pass", "can't contain this statement"),
    ("import os #", "can't contain this statement: import os"),
    ("y = {1: 2} #", "can't contain this expression"),
    ("yield n #", "can't contain this expression"),
    ("y = missing #", "'missing' is not defined"),
    ("print(n, end='') #", "print takes no keyword"),
    ("y = np.exp(n) #", "'exp' can't take run-time values"),
    ("a, b = x.shape #", "can't unpack 1 values into a, b"),
    ("x.load((0, 0), 4) #", "'x' has rank 1, but is given 2 indices"),
    ("x.load(0, n) #", "expected a compile-time value"),
    ("x.load(0, 0) #", "extents must be positive"),
    ("x.load(0.5, 4) #", "expected an integer scalar"),
    ("x.load(weft.arange(4), 4) #", "to index an array by tiles"),
    ("x[-1] #", "doesn't count from the end"),
    ("x[-n] #", "a negated subscript doesn't count from the end"),
    ("k = -2 * n - 1\nx[k] #", "a negated subscript"),
    ("x[-1 - n] #", "a negated subscript"),
    ("x[~n] #", "a negated subscript"),
    ("x[~weft.arange(4)] #", "a negated subscript"),
    ("x[-x.shape[0] // 2] #", "a negated subscript"),
    ("x[-1 - weft.arange(4)] #", "a negated subscript"),
    ("x.store(0, x.load(0, 4), mask=n) #", r"takes no mask.*weft.where\(mask, indices, -1\)"),
    ("x.store(0, x.load(0, 4), n > 0) #", "takes no mask"),
    ("assert n < 2, 'n is %d' % n #", "only in an f-string"),
    ("assert n < 2, 'n is {}'.format(n) #", "only in an f-string"),
    ("n[0] = 1 #", "never changes"),
    ("__import__('numpy').concatenate([x.load(0, 4)]) #", "call weft.concatenate"),
    ("3 ** (weft.arange(4) - n) #", "may be negative here"),
    ("x.load(0, 4, mask=n, other=0) #", "takes no mask.*'padding'"),
    ("items = []\nitems.append(n) #", r"lists never change.*items \+= \[item\]"),
    ("x.store(0, weft.zeros(4, weft.f16)) #", "'x' holds f32, but is given a 4 tile of f16"),
    ("x.load(0, 4) + x.load(0, 3) #", "don't broadcast"),
    ("x.load(0, 4) % 2 #", "takes integers"),
    ("weft.zeros(4, weft.u8) + 256 #", "256 is outside the range of u8"),
    ("f = -1\nfor i in range(n): #\n  f = x[i] > 0", "-1 is outside the range of bool"),
    ("f = 1e9\nfor i in range(n): #\n  f = x[i].to(weft.f16)", "outside the range of f16"),
    ("f = 1e-9\nfor i in range(n): #\n  f = x[i].to(weft.f16)", "too small for f16"),
    ("f = 70000 if n else x[0].to(weft.f16) #", "70000 is outside the range of f16"),
    ("f = -1\nif n: #\n  f = x[0].to(weft.u8)", "-1 is outside the range of u8"),
    ("weft.zeros(4, weft.u8) + weft.zeros(4, weft.i8) #", "neither of u8 and i8"),
    ("t = weft.zeros((4, 8), weft.f32)\nt @ t #", "MxK and KxN"),
    ("n // 0 #", "division by zero"),
    ("if x.load(0, 4) > 0: #\n  pass", "a condition must be a scalar"),
    ("if n > 0:\n  y = 1\nx[0] = y #", "'y' has a value on only one side"),
    (
        "for i in range(n):\n  if x[i] > 0:\n    y = i\n    break\nx[0] = y #",
        "'y' may have no value after the loop on line",
    ),
    ("v = x\nif n > 0:\n  v = x[1:]\nv[0] #", "'v' is the array 'x' on one side"),
    ("for i in range(n):\n  y = i\nx[0] = y #", "'y' is assigned in the loop"),
    ("t = x.load(0, 4)\nfor i in range(n):\n  t = t.to(weft.f16) #", "changes from a 4 tile"),
    ("c = 0\nfor i in weft.tiles(n):\n  c += 1 #", "iterations are independent"),
    ("for i in weft.tiles(n):\n  if i > 2:\n    break #", "'break' can't leave the loop over"),
    ("for i in weft.tiles(n):\n  if i > 2:\n    return #", "'continue' ends one"),
    ("while True: #\n  pass", "never ends"),
    ("if n > 0:\n  for i in weft.tiles(n): #\n    pass", "outside every run-time loop"),
    ("assert x.dtype is weft.f16, f'x holds {x.dtype}' #", "x holds f32"),
    ("t = [1, 2]\nt[0] = n #", "lists never change"),
    ("def f(k):\n  return f(k) #\nf(n)", "calls nest too deeply"),
    ("t = x.load(0, 4)\nt[0] = 1 #", "t.insert"),
    ("x.load(0, 4)[4] #", "4 is outside an extent of 4"),
    ("x.load(0, 4)[0, 0] #", "has rank 1, but is given 2 subscripts"),
    ("x.load(0, 4)[n : n + 2] #", r"use .extract\(position, shape\)"),
    ("x.load(0, 4)[::-1] #", "must go forwards"),
    ("x.load(0, 4)[2:2] #", "hold an element"),
    ("x.load(0, 4).reshape(3, -1) #", "can't reshape a 4 tile of f32"),
    ("x.load(0, 4).sum(1) #", "no axis 1 in a tile of rank 1"),
    ("x.load(0, 3).bitcast(weft.i64) #", "joins 2 elements along the last dimension"),
    ("(x.load(0, 8) > 0).bitcast(weft.i8) #", "a boolean has no bits"),
    ("weft.lookup(tuple(range(17)), weft.arange(4), weft.i8) #", "holds 1 to 16 compile-time"),
    ("weft.lookup((1, 2), weft.arange(4), weft.f64) #", "a table can't hold f64"),
    ("weft.lookup((1, 2), x.load(0, 4), weft.f32) #", "scalar of integers"),
    ("weft.full(4, 3, weft.f8e8m0) #", "only positive powers of two"),
    ("weft.full(4, 8, weft.f4e2m1) #", "outside the range of f4e2m1"),
    ("x.load(0, 4).insert(0, weft.zeros(2, weft.i8)) #", "the tile holds f32"),
    ("t = x.load(0, 4)\nweft.concatenate([t, t[None]]) #", "can't join"),
    ("weft.arange(n) #", "expected a compile-time value"),
    ("weft.arange(200, dtype=weft.i8) #", "199 is outside the range of i8"),
    ("weft.full((2, 2), [[1, 2], [3]], weft.f32) #", "differ in length"),
    ("weft.full(2, [1, n], weft.f32) #", "holds compile-time numbers"),
    ("weft.full(2, np.inf, weft.f8e4m3) #", "has no infinity"),
    ("x[x.load(0, 4)] #", "indices are integers"),
    ("x[0] = x.load(0, 4) #", "write a tile with .store"),
    ("x.atomic_xor(0, 1.0) #", "atomic_xor takes integers"),
    ("weft.reduce(x.load(0, 4), 0, lambda a, b: a < b) #", "must return a scalar of type f32"),
    ("t = x.load(0, 4)\nweft.scan((t, t), 0, lambda a, b, c, d: a) #", "each of 2 tiles"),
    # The compiler finds these, not the frontend.
    ("x[0] = 1 #\nfor i in weft.tiles(n):\n  x[i] = 2", "would race"),
    ("weft.reduce(x.load(0, 4), 0, lambda a, b: x[0]) #", "only arithmetic on scalars"),
    ("x.load(0, 4, dilation=0) #", "needs a step from 1"),
    ("t = weft.zeros((4, 4), weft.f32)\nweft.mma(t, t, t.to(weft.f16)) #", "can't hold"),
]


@pytest.mark.parametrize(("body", "message"), BAD_BODIES)
def test_a_bad_kernel_points_at_its_line(body, message, tmp_path):
    header = "import numpy as np, weft\n@weft.kernel\ndef bad(x, n):\n"
    text = header + textwrap.indent(body, "  ") + "\n"
    line = text[: text.index("#")].count("\n") + 1
    path = tmp_path / "bad.py"
    path.write_text(text)
    bad = runpy.run_path(str(path))["bad"]
    with pytest.raises(weft.CompileError, match=message) as caught:
        weft.compile(bad, weft.ArrayType(weft.f32, 1), 3).spirv()
    assert (caught.value.filename, caught.value.lineno) == (str(path), line)
    assert text.splitlines()[line - 1] in str(caught.value)
    with pytest.raises(weft.CompileError, match=f"bad.py:{line}:"):
        bad(integers(4), 3, device="cpu")


@pytest.mark.parametrize("fault", ["maß.load(0, 0)", "maß.load(0, 4, dilation=0)"])
def test_names_and_paths_stay_text(fault, tmp_path):
    path = tmp_path / 'größe "核" \\.py'
    line = f"\tgröße = {fault}"
    path.write_bytes(f"\ufeffimport weft\r\n@weft.kernel\r\ndef 核(maß):\r\n{line}\r\n".encode())
    kernel = runpy.run_path(str(path))["核"]
    with pytest.raises(weft.CompileError) as caught:
        weft.compile(kernel, weft.ArrayType(weft.f32, 1)).ptx()
    assert (caught.value.filename, caught.value.lineno) == (str(path), 4)
    assert f"{line}\n\t        ^" in str(caught.value)


def test_text_with_run_time_values(capfd):
    @weft.kernel
    def sized(x):
        assert x.shape[0] == 3, f"got {x.shape[0]} of {x.dtype}"
        print(f"size {x.shape[0]} of {x.dtype}")

    with pytest.raises(ValueError, match=r"got \{x.shape\[0\]\} of f32 .*has shape \[4\]"):
        sized(integers(4), device="cpu")
    sized(integers(3), device="cpu")
    assert capfd.readouterr().out.split() == ["size", "3", "of", "f32"]


def test_an_error_in_a_helper_shows_the_call():
    def helper(x):
        return x.load(0, -1)

    @weft.kernel
    def caller(x):
        helper(x)

    with pytest.raises(weft.CompileError, match=r"(?s)x.load\(0, -1\).*called from.*helper\(x\)"):
        caller(integers(4), device="cpu")


def test_what_cannot_be_a_kernel():
    with pytest.raises(weft.CompileError, match="can't find the source"):
        weft.kernel(lambda x: None)
    with pytest.raises(TypeError, match="takes a Python function"):
        weft.kernel(len)
    with pytest.raises(TypeError, match="only inside a function decorated"):
        weft.zeros(4, weft.f32)


class Liar:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, **options):
        return self.capsule


def read_only(array):
    array.flags.writeable = False
    return array


X = integers(8)
BAD_ARGUMENTS = [
    ({"out": np.zeros(8, np.float16)}, "'out' holds f16"),
    ({"out": np.zeros((8, 1), np.float32)}, "the lengths differ"),
    ({"out": integers(9)}, r"the lengths differ \(kernels.py:\d+\).*'out'\) has shape \[9\]"),
    ({"out": read_only(integers(8))}, "'out'.*read-only"),
    ({"out": X}, "'out'.*overlaps.*'x'"),
    ({"out": np.lib.stride_tricks.as_strided(integers(1), (8,), (0,))}, "'out'.*overlaps itself"),
    ({"x": [1.0] * 8}, "'x': it is a list"),
    ({"x": "text"}, "'x': it is a str"),
    ({"x": X.astype(np.complex64)}, "'x': its element type complex64"),
    ({"x": X.astype(">f4")}, "'x': its element type >f4"),
    ({"x": X.astype(object)}, "'x': its element type object"),
    ({"x": np.zeros(8, "f4,i1")["f0"]}, "'x': its strides"),
    ({"x": np.frombuffer(bytes(33), np.float32, offset=1)}, "'x'.*multiple of 4 bytes"),
    ({"x": np.zeros((1,) * 9, np.float32)}, "'x': its rank is 9"),
    ({"x": Liar(None)}, "'x': its __dlpack__ gave no"),
    ({"x": Liar(7)}, "'x': its __dlpack__ gave no"),
    ({"alpha": X}, "'alpha' must be a number"),
    ({"alpha": 10**400}, "'alpha'.*outside the range"),
    ({"BLOCK": [64]}, "'BLOCK' is a list"),
    ({"BLOCK": 0}, "tile sizes must be positive"),
    ({"other": 1}, "no parameter 'other'"),
    ({"device": "tpu"}, "'device' is 'tpu'"),
    ({"device": 3}, "'device' must be a string"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_ARGUMENTS)
def test_a_bad_argument_is_named(changes, message, device):
    good = {"alpha": 2, "x": X, "y": integers(8), "out": integers(8), "device": device}
    axpy(**good)
    with pytest.raises((TypeError, ValueError), match=message):
        axpy(**good | changes)


def test_the_wrong_number_of_arguments():
    with pytest.raises(TypeError, match="'out' is missing"):
        copy(X)
    with pytest.raises(TypeError, match="at most 2 positional arguments, but got 3"):
        copy(X, X, X)
    with pytest.raises(TypeError, match="'x' is given twice"):
        copy(X, X, x=X)


@pytest.mark.vulkan
def test_arrays_in_the_wrong_place():
    host = integers(4, 4)
    there = weft.to_device(host, "vulkan")
    with pytest.raises(
        ValueError, match="'out' is on the host, but 'x' is a DeviceArray on vulkan"
    ):
        copy(there, host)
    with pytest.raises(ValueError, match="'x' is a DeviceArray on vulkan, but the device is 'cpu'"):
        copy(there, weft.to_device(host, "vulkan"), device="cpu")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tile.kernel @k() {\n  nonsense\n}", "<mlir>:2:3: error"),
        ("", "no .*kernel"),
        ("examples/matmul.mlir", r"pass pathlib.Path\('examples/matmul.mlir'\)"),
        (b"ML\xefR\x00\x01", "error"),
        (b"\xff\x00\xfe", "error"),
        ("module attributes {a.b = " + "[" * 100_000, "past the limit of 256 levels"),
    ],
    ids=["syntax", "empty", "path", "bytecode", "binary", "nesting"],
)
def test_bad_mlir(source, message):
    with pytest.raises(ValueError, match=message):
        weft.compile(source)


@pytest.mark.parametrize("join", [weft.stack, weft.concat])
@pytest.mark.parametrize("axis", [(), (0,)])
def test_joining_tiles_as_weights_names_concatenate(join, axis):
    @weft.kernel
    def double(x):
        x.store(0, join([x.load(0, 2), x.load(0, 2)], *axis))

    with pytest.raises(weft.CompileError, match=r"weft\.concatenate"):
        double(np.ones(4, np.float32), device="cpu")


def test_a_source_with_no_end():
    with pytest.raises(ValueError, match="past the limit of 1 GiB for a pipe"):
        weft.compile(Path("/dev/zero"))


def test_a_large_file_is_read_whole(tmp_path):
    path = tmp_path / "large.mlir"
    path.write_text(f"// {'x' * (65 << 20)}\ntile.kernel @last() {{}}")
    assert weft.compile(path).name == "last"
