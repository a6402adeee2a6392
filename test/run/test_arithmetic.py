"""Every arithmetic op on every type against NumPy, with one kernel for each type."""

import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from arithmetic_cases import COUNT, FLOATS, INTEGERS, make_cases, round_to, width_of
from harness import AMPERE

DEVICES = [
    pytest.param(device, marks=getattr(pytest.mark, device)) for device in ["vulkan", "cuda"]
]
TYPES = [*FLOATS, *INTEGERS]
# Arrays have two columns, so each thread gets a pair. More would only slow the drivers' compilers.
ROWS, TILE_ROWS = COUNT // 2, 16


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with np.errstate(all="ignore"):
        yield


def run(*words):
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def stored_width(type_):
    """Arrays hold every type as integers, as NumPy's files have no bf16."""
    return max(width_of(type_), 8)


def encode(values, type_):
    width = stored_width(type_)
    if type_ in FLOATS:
        return values.astype(FLOATS[type_]).view(f"int{width}")
    unsigned = values.astype(object) % 2 ** width_of(type_)
    return unsigned.astype(f"uint{width}").view(f"int{width}")


def tile(type_):
    return f"tensor<{TILE_ROWS}x2x{type_}>"


def write_kernel(type_, cases):
    """Writes kernel.mlir, and returns how many results go to the output of each width."""
    stored = f"i{stored_width(type_)}"
    source = f"memref<{ROWS}x2x{stored}>"
    body = ["%c0 = arith.constant 0 : index"]
    for name in "abc":
        cast = "trunci" if width_of(type_) < 8 else "bitcast"
        body.append(f"%{name}_bits = tile.load %{name}_in[%i, %c0] : {source} -> {tile(stored)}")
        body.append(f"%{name} = arith.{cast} %{name}_bits : {tile(stored)} to !t")
    if type_ in FLOATS:
        body += ["%zero = arith.constant dense<0.0> : !t", "%product = arith.mulf %a, %b : !t"]

    widths = [stored_width(case.type_) for case in cases]
    counts = {width: widths.count(width) for width in widths}
    outputs = {width: f"memref<{count * ROWS}x2xi{width}>" for width, count in counts.items()}
    for k, (case, width) in enumerate(zip(cases, widths, strict=True)):
        results = f"%low{k}, %r{k}" if "_extended" in case.op else f"%r{k}"
        cast = "extui" if width_of(case.type_) < 8 else "bitcast"
        bits = tile(f"i{width}")
        body += [
            f"{results} = {case.op.replace('!r', tile(case.type_))}",
            f"%bits{k} = arith.{cast} %r{k} : {tile(case.type_)} to {bits}",
            f"%row{k} = arith.constant {widths[:k].count(width) * ROWS} : index",
            f"%at{k} = arith.addi %row{k}, %i : index",
            f"tile.store %bits{k}, %out{width}[%at{k}, %c0] : {bits}, {outputs[width]}",
        ]

    arguments = [f"%{name}_in: {source}" for name in "abc"]
    arguments += [f"%out{width}: {memory}" for width, memory in outputs.items()]
    start = [f"!t = {tile(type_)}", f"tile.kernel @ops({', '.join(arguments)}) {{"]
    start.append(f"scf.forall (%i) = (0) to ({ROWS}) step ({TILE_ROWS}) {{")
    Path("kernel.mlir").write_text("\n".join([*start, *body, "}}"]))
    return counts


def evaluate(flags, type_, inputs, cases):
    """The bits of each case's result."""
    counts = write_kernel(type_, cases)
    for name, values in zip("abc", inputs, strict=True):
        np.save(name, encode(values, type_).reshape(ROWS, 2))
    arguments = [f"in:{name}.npy" for name in "abc"]
    arguments += [f"out:out{width}.npy:{count * ROWS}x2" for width, count in counts.items()]
    run("weft-run", "kernel.mlir", *flags, *arguments)
    outputs = {width: iter(np.load(f"out{width}.npy").reshape(-1, COUNT)) for width in counts}
    return [next(outputs[stored_width(case.type_)]) for case in cases]


def is_subnormal(x, type_):
    """No device flushes 8-bit floats."""
    return (x != 0) & (abs(x) < float(ml_dtypes.finfo(FLOATS[type_]).tiny)) & (width_of(type_) > 8)


def is_same(x, y):
    return ((x == y) & (np.signbit(x) == np.signbit(y))) | (np.isnan(x) & np.isnan(y))


def is_allowed(case, found, may_flush):
    right = is_same(found, round_to(case.exact, case.type_))
    if case.other is not None:
        right |= is_same(found, round_to(case.other, case.type_))
    if np.any(case.ulps):
        slack = case.ulps * 2**-23 * np.maximum(abs(case.exact), 2**-126)
        low, high = (round_to(case.exact + step, case.type_) for step in (-slack, slack))
        right |= (case.exact != 0) & (low <= found) & (found <= high)
    if may_flush:
        right |= is_subnormal(case.exact, case.type_) & (abs(found) <= abs(case.exact))
    return right


def find_error(case, bits, type_, inputs, may_flush):
    """Describes the first wrong result, if any."""
    may_flush |= case.flushes
    if case.type_ in FLOATS:
        found = bits.view(FLOATS[case.type_]).astype(np.float64)
        right = is_allowed(case, found, may_flush)
    else:
        found, right = bits, bits == encode(case.exact, case.type_)
    wrong = ~right & case.defined
    operands = [
        x for name, x in zip("abc", inputs, strict=True) if re.search(rf"%{name}\b", case.op)
    ]
    if "%product" in case.op or "fma" in case.op:
        operands = [*inputs, inputs[0] * inputs[1]]
    if may_flush and type_ in FLOATS:
        wrong &= ~np.any([is_subnormal(x, type_) for x in operands], axis=0)
    if not wrong.any():
        return None
    i = wrong.argmax()
    return (
        f"{case.op} ({case.type_}) is wrong {wrong.sum()} times: "
        f"{', '.join(str(x[i]) for x in operands)} gives {found[i]}, not {case.exact[i]}"
    )


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("device", [*DEVICES, AMPERE])
def test_ops_match_numpy(device, type_):
    vulkan = device == "vulkan"
    flags = ["--target" if device.startswith("sm_") else "--device", device]
    inputs, cases = make_cases(type_, vulkan)
    results = zip(cases, evaluate(flags, type_, inputs, cases), strict=True)
    errors = [find_error(case, bits, type_, inputs, may_flush=vulkan) for case, bits in results]
    assert not any(errors), "\n".join(filter(None, errors))


def run_kernel(device, text, *arguments):
    """Runs a kernel whose last argument is an array of 64 integers, and returns that."""
    Path("kernel.mlir").write_text(text)
    run("weft-run", "kernel.mlir", "--device", device, *map(str, arguments), "out:out.npy:64")
    return np.load("out.npy")


LOOPS = """
!t = tensor<64xi32>
tile.kernel @loops(%in: memref<64xi32>, %trips: index, %limit: i32, %out: memref<64xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %x = tile.load %in[%c0] : memref<64xi32> -> !t
  %y = arith.muli %x, %x : !t
  %z = arith.addi %x, %y : !t
  %r:3 = scf.for %i = %c0 to %trips step %c1 iter_args(%a = %x, %b = %y, %c = %z) -> (!t, !t, !t) {
    %w:2 = scf.while (%n = %one, %sum = %a) : (i32, !t) -> (i32, !t) {
      %more = arith.cmpi slt, %n, %limit : i32
      scf.condition(%more) %n, %sum : i32, !t
    } do {
    ^bb0(%n: i32, %sum: !t):
      %odd = arith.trunci %n : i32 to i1
      %next = scf.if %odd -> !t {
        %added = arith.addi %sum, %b : !t
        scf.yield %added : !t
      } else {
        %mixed = arith.xori %sum, %c : !t
        scf.yield %mixed : !t
      }
      %m = arith.addi %n, %one : i32
      scf.yield %m, %next : i32, !t
    }
    scf.yield %b, %c, %w#1 : !t, !t, !t
  }
  %difference = arith.subi %r#0, %r#1 : !t
  %result = arith.xori %difference, %r#2 : !t
  tile.store %result, %out[%c0] : !t, memref<64xi32>
}
"""


@pytest.mark.parametrize(("trips", "limit"), [(0, 4), (-3, 4), (2, 0), (5, 4)])
@pytest.mark.parametrize("device", DEVICES)
def test_nested_loops_carry_their_values(device, trips, limit):
    a = np.arange(-32, 32, dtype=np.int32)
    np.save("in", a)
    b, c = a * a, a + a * a
    for _ in range(trips):
        for n in range(1, limit):
            a = a + b if n % 2 else a ^ c
        a, b, c = b, c, a
    found = run_kernel(device, LOOPS, "in:in.npy", trips, limit)
    np.testing.assert_array_equal(found, (a - b) ^ c)


@pytest.mark.parametrize("device", DEVICES)
def test_scalars_arrive_past_the_push_constants(device):
    scalars = [("i1", 1), ("i8", -5), ("i16", -300), ("i32", -70000), ("index", -9)]
    scalars += [("f16", -3), ("bf16", 6), ("f32", 2**20), ("f64", 2**40 + 1)]
    scalars += [("i4", -6), ("f8E4M3FN", -208), ("f8E5M2", 1536)]
    scalars += [("i64", (-7) ** power) for power in range(1, 16)]
    body, expected = ["%c0 = arith.constant 0 : index", "%sum0 = arith.constant 0 : i64"], 0
    for k, (type_, value) in enumerate(scalars):
        cast = "fptosi" if type_ in FLOATS else "extsi"
        cast = {"i1": "extui", "index": "index_cast", "i64": "bitcast"}.get(type_, cast)
        body.append(f"%long{k} = arith.{cast} %x{k} : {type_} to i64")
        body.append(f"%sum{k + 1} = arith.subi %long{k}, %sum{k} : i64")
        expected = value - expected
    body.append(f"%tile = tensor.splat %sum{len(scalars)} : tensor<64xi64>")
    body.append("tile.store %tile, %out[%c0] : tensor<64xi64>, memref<64xi64>")
    arguments = "".join(f"%x{k}: {type_}, " for k, (type_, _) in enumerate(scalars))
    kernel = "\n".join([f"tile.kernel @sum({arguments}%out: memref<64xi64>) {{", *body, "}"])
    found = run_kernel(device, kernel, *(value for _, value in scalars))
    np.testing.assert_array_equal(found, expected)


QUOTIENTS = """
!t = tensor<64xi32>
tile.kernel @quotients(%in: memref<?xi32>, %out: memref<64xi32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0> : !t
  %thousand = arith.constant dense<1000> : !t
  %x = tile.load %in[%c0] : memref<?xi32> -> !t
  %quotient = arith.divsi %thousand, %x : !t
  %inside = arith.cmpi ne, %x, %zero : !t
  %result = arith.select %inside, %quotient, %thousand : tensor<64xi1>, !t
  tile.store %result, %out[%c0] : !t, memref<64xi32>
}
"""


@pytest.mark.parametrize("device", DEVICES)
def test_division_by_padding_is_harmless(device):
    np.save("in", np.array([7, -7, 2000], np.int32))
    assert run_kernel(device, QUOTIENTS, "in:in.npy").tolist() == [142, -142, 0] + [1000] * 61


@pytest.mark.skipif(not shutil.which("spirv-val"), reason="needs spirv-val")
@pytest.mark.parametrize("type_", TYPES)
def test_spirv_is_valid(type_):
    write_kernel(type_, make_cases(type_, vulkan=True)[1])
    run("weft-compile", "kernel.mlir", "--target", "vulkan", "--emit", "spirv", "-o", "kernel.spv")
    run("spirv-val", "--target-env", "vulkan1.1", "kernel.spv")


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_ptx_needs_no_library(target, type_):
    write_kernel(type_, make_cases(type_, vulkan=False)[1])
    run("weft-compile", "kernel.mlir", "--target", target, "--emit", "ptx", "-o", "kernel.ptx")
    assert ".extern .func" not in Path("kernel.ptx").read_text()
    if shutil.which("ptxas"):
        run("ptxas", "-O0", f"-arch={target}", "kernel.ptx", "-o", "kernel.cubin")
