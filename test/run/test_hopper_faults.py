"""Right code that Hopper or its assembler once turned into wrong results."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import (
    AMPERE,
    HOPPER,
    TARGETS,
    Out,
    assemble,
    assert_equal,
    call,
    place,
    poisoned,
    run,
    small_integers,
)
from matmul_kernels import Matmul
from packed_kernels import PackedMatmul

# ptxas unrolls the loop, and the rows that are left then become a constant in the load's mask.
# The pin keeps the load in its iteration.
UNROLLED_EDGE = """
tile.kernel @rows(%a: memref<8x2xi32>, %b: memref<6x?xi32>, %out: memref<8x64xi64>)
    attributes {tile.stages = 1} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %two = arith.constant 2 : i32
  %zero = arith.constant dense<0> : tensor<8x64xi64>
  %left = tile.load %a[%c0, %c0] : memref<8x2xi32> -> tensor<8x2xi32>
  %sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%acc = %zero) -> tensor<8x64xi64> {
    %row = arith.muli %i, %c2 : index
    %right = tile.load %b[%row, %c2] padding %two : memref<6x?xi32> -> tensor<2x64xi32>
    %next = tile.mma %left, %right, %acc : tensor<8x2xi32>, tensor<2x64xi32>, tensor<8x64xi64>
    scf.yield %next : tensor<8x64xi64>
  }
  tile.store %sum, %out[%c0, %c0] : tensor<8x64xi64>, memref<8x64xi64>
}"""
# The low word of each subtrahend is 0.
HIGH_WORDS_LESS = """
!words = tensor<128xi32>
!wide = tensor<128xi64>
tile.kernel @less(%a: memref<128xi32>, %b: memref<128xi64>, %out: memref<128xi64>) {
  %c0 = arith.constant 0 : index
  %x = tile.load %a[%c0] : memref<128xi32> -> !words
  %y = tile.load %b[%c0] : memref<128xi64> -> !wide
  %low, %high = arith.mulSIGNi_extended %x, %x : !words
  %long = arith.extui %high : !words to !wide
  %difference = arith.subi %long, %y : !wide
  tile.store %difference, %out[%c0] : !wide, memref<128xi64>
}"""
# The rows of a tile are masked by the largest of three negations.
EDGE_OF_THREE_DIMENSIONS = """
tile.kernel @edge(%i: index, %j: index, %k: index, %a: memref<?x?x?xi16>,
                  %out: memref<2x3x10xi16>) attributes {tile.threads = 128} {
  %c0 = arith.constant 0 : index
  %tile = tile.load %a[%i, %j, %k] : memref<?x?x?xi16> -> tensor<2x3x10xi16>
  tile.store %tile, %out[%c0, %c0, %c0] : tensor<2x3x10xi16>, memref<2x3x10xi16>
}"""
RUNNING_MAXIMUM = """
!t = tensor<32xi32>
tile.kernel @running(%a: memref<3x32xi32>, %out: memref<32xi32>) attributes {tile.stages = 1} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant dense<0> : !t
  %minus = arith.constant dense<-1> : !t
  %first = tile.load %a[%c2, %c0] : memref<3x32xi32> -> !t
  %last:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%most = %first, %sign = %minus) -> (!t, !t) {
    %x = tile.load %a[%i, %c0] : memref<3x32xi32> -> !t
    TERM
    %more = arith.maxsi %most, %term : !t
    %other = arith.subi %zero, %sign : !t
    scf.yield %more, %other : !t, !t
  }
  tile.store %last#0, %out[%c0] : !t, memref<32xi32>
}"""
# In the first trip, each is just the negation of `x`.
TERMS = {
    "product": "%term = arith.muli %sign, %x : !t",
    "shift": """%negated = arith.subi %zero, %x : !t
        %trip = arith.index_cast %i : index to i32
        %count = tile.broadcast %trip : i32 -> !t
        %term = arith.shrsi %negated, %count : !t""",
}
EXTREMES = ["minsi", "maxsi", "minui", "maxui"]
ROWS, COLUMNS = 48, 128
READ_BY_THREADS = Matmul(7, 128, 128, "bf16", out_type="f16", transposed="b")
FENCED_RELEASE = r"fence\.proxy\.async[^;]*;\s*bar\.warp\.sync"


@pytest.mark.parametrize("target", [HOPPER, AMPERE])
def test_a_mask_that_unrolling_makes_constant(target):
    a, b = small_integers((8, 2), "i32"), small_integers((6, 259), "i32")
    result = run(UNROLLED_EDGE, target, a, b, Out(poisoned((8, 64), "i64")))
    assert_equal(result.outputs[0], a @ (b[:2, 2:66] + b[2:4, 2:66]).astype(np.int64))


@pytest.mark.parametrize("target", [HOPPER, AMPERE])
@pytest.mark.parametrize("sign", "su")
def test_a_subtraction_from_a_high_word_keeps_its_carry(sign, target):
    a, b = np.arange(128, dtype=np.int32) << 20, np.arange(128) << 32
    result = run(HIGH_WORDS_LESS.replace("SIGN", sign), target, a, b, Out(poisoned(128, "i64")))
    assert_equal(result.outputs[0], (a.astype(np.int64) ** 2 >> 32) - b)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("sign", "su")
def test_a_high_word_comes_from_the_whole_product(sign):
    ptx, _ = assemble(HIGH_WORDS_LESS.replace("SIGN", sign), "sm_80")
    assert f"mul.wide.{sign}32 whole" in ptx
    assert "mul.hi" not in ptx


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("gpu", ["sm_90", "sm_100"])
def test_the_kernel_provokes_the_swap_and_the_repair_prevents_it(gpu, tmp_path):
    """Where ptxas swaps `2 - row`, its code holds the constant -2, as that of `row - 2` does."""
    if not re.search(r"release (12\.8|13\.0),", call("ptxas", "--version")):
        pytest.skip("this ptxas isn't known to have the fault")

    def count_minus_twos(text):
        (tmp_path / "k.ptx").write_text(text)
        call("ptxas", "-arch", gpu, tmp_path / "k.ptx", "-o", tmp_path / "k.cubin")
        return (tmp_path / "k.cubin").read_bytes().count(np.int32(-2).tobytes())

    def swaps(repair):
        difference, b, a = repair.groups()
        plain, swapped = (
            count_minus_twos(ptx.replace(repair[0], f"sub.s32 {difference}, {first}, {second};"))
            for first, second in [(a, b), (b, a)]
        )
        return plain == swapped > count_minus_twos(ptx)

    ptx, _ = assemble(UNROLLED_EDGE, "sm_80")
    repairs = re.finditer(r"mad\.lo\.s32\s+(%r\d+), (%r\d+), -1, (%r\d+);", ptx)
    assert any(map(swaps, repairs))


def make_extremes(type_, seed):
    """Each row of the result is a random tree of extremes, negations, differences and sums."""
    random, tile = np.random.default_rng(seed), f"tensor<{COLUMNS}x{type_}>"
    array = f"memref<{ROWS}x{COLUMNS}x{type_}>"
    lines = [f"%c{row} = arith.constant {row} : index" for row in range(ROWS)]
    lines += [f"%x{row} = tile.load %a[%c{row}, %c0] : {array} -> {tile}" for row in range(6)]
    lines.append(f"%zero = arith.constant dense<0> : {tile}")

    def grow(extreme, depth, op):
        if depth == 0:
            return f"%x{random.integers(6)}"
        ops = random.choice([extreme, "negate", "subi", "addi"], 2, p=[0.45, 0.35, 0.1, 0.1])
        a, b = (grow(extreme, depth - 1, inner) for inner in ops)
        text = f"subi %zero, {b}" if op == "negate" else f"{op} {a}, {b}"
        types = tile
        if op == extreme and random.random() < 0.3:
            order = op[3] + ("lt" if op.startswith("min") else "gt")
            lines.append(f"%p{len(lines)} = arith.cmpi {order}, {a}, {b} : {tile}")
            text, types = f"select %p{len(lines) - 1}, {a}, {b}", f"tensor<{COLUMNS}xi1>, {tile}"
        lines.append(f"%v{len(lines)} = arith.{text} : {types}")
        return f"%v{len(lines) - 1}"

    for row in range(ROWS):
        extreme = random.choice(EXTREMES)
        result = grow(extreme, 3, extreme)
        lines.append(f"tile.store {result}, %out[%c{row}, %c0] : {tile}, {array}")
    body = "\n".join(lines)
    return f"tile.kernel @extremes(%a: {array}, %out: {array}) {{\n{body}\n}}"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("type_", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("seed", range(2))
def test_an_extreme_of_three_keeps_its_negations(type_, seed, target):
    kernel, a = make_extremes(type_, seed), small_integers((ROWS, COLUMNS), type_, limit=120)
    found, expected = (run(kernel, on, a, Out(poisoned(a.shape, type_))) for on in (target, "cpu"))
    assert_equal(found.outputs[0], expected.outputs[0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("start", [(0, 0, 0), (-1, -1, -3)])
def test_a_mask_of_three_dimensions(start, target):
    a, out = small_integers((4, 5, 16), "i16", limit=99), Out(poisoned((2, 3, 10), "i16"))
    result = run(EDGE_OF_THREE_DIMENSIONS, target, *start, a, out)
    padded = np.pad(a, [(-index, 0) for index in start])
    assert_equal(result.outputs[0], padded[:2, :3, :10])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("term", TERMS)
def test_a_negation_that_unrolling_brings_to_a_maximum(term, target):
    a = small_integers((3, 32), "i32", limit=99)
    result = run(RUNNING_MAXIMUM.replace("TERM", TERMS[term]), target, a, Out(poisoned(32, "i32")))
    second = {"product": a[1], "shift": -a[1] >> 1}[term]
    assert_equal(result.outputs[0], np.max([a[2], -a[0], second], 0))


@pytest.mark.parametrize("term", TERMS)
def test_a_running_maximum_gets_a_zero_added(term):
    ptx, _ = assemble(RUNNING_MAXIMUM.replace("TERM", TERMS[term]), "sm_90a")
    assert re.search(r"max\.s32\s+(%r\d+),.*\s+add\.s32\s+\1, \1, %zero32;", ptx)


@pytest.mark.parametrize("bits", [16, 32])
def test_no_extreme_of_a_negation_goes_straight_to_another(bits):
    ptx, _ = assemble(make_extremes(f"i{bits}", 0), "sm_90a")
    negated = set(re.findall(r"neg\.s\d+\s+(\S+),", ptx))
    guarded = set(re.findall(rf"(\S+), %zero{bits};", ptx))
    for name in "min", "max":
        extremes = re.findall(rf"{name}\.[su]{bits}\s+(\S+), (\S+), (\S+);", ptx)
        operands = {operand for _, *pair in extremes for operand in pair}
        inner = {made for made, *pair in extremes if negated & {*pair} and made in operands}
        assert inner
        assert inner <= guarded


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100"])
def test_no_plain_difference_reaches_a_minimum(target):
    ptx, _ = assemble(UNROLLED_EDGE, target, "general")
    compared = set(re.findall(r"%r\d+", " ".join(re.findall(r"\bmin\.s32.*", ptx))))
    assert compared & set(re.findall(r"mad\.lo\.s32\s+(%r\d+), %r\d+, -1,", ptx))
    assert not compared & set(re.findall(r"sub\.s32\s+(%r\d+),", ptx))


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("attempt", range(10))
def test_a_stage_is_not_refilled_under_a_read(target, attempt):
    READ_BY_THREADS.check(target, 1088 + 56 * attempt, 512, 400, "FFC")


def test_only_reads_that_no_product_waits_for_need_a_fence():
    assert re.search(FENCED_RELEASE, assemble(READ_BY_THREADS.text(), "sm_90a")[0])
    ptx, _ = assemble(PackedMatmul((32, 64, 256)).text, "sm_90a")
    assert "bar.warp.sync" in ptx
    assert not re.search(FENCED_RELEASE, ptx)


# A producer copies the rows, and the consumers' threads read them.
NEGATED_ROWS = """
!tile = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!ids = tensor<64x64xindex>
tile.kernel @negated(%x: memref<128x1024xf16>, %w: memref<1024x64xf16>, %y: memref<64x64xf32>)
    attributes {tile.splits = 1, tile.resident_blocks = 1} {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %K = arith.constant 1024 : index
  %zero = arith.constant dense<0.0> : !sums
  scf.forall (%m) = (0) to (64) step (64) {
    %rows = tile.iota along 0 : !ids
    %even = arith.addi %rows, %rows : !ids
    %columns = tile.iota along 1 : !ids
    %sum = scf.for %k = %c0 to %K step %c64 iter_args(%acc = %zero) -> !sums {
      %first = tile.broadcast %k : index -> !ids
      %j = arith.addi %first, %columns : !ids
      %a = tile.gather %x[%even, %j] : memref<128x1024xf16>[!ids, !ids] -> !tile
      %less = arith.negf %a : !tile
      %b = tile.load %w[%k, %c0] : memref<1024x64xf16> -> !tile
      %next = tile.mma %less, %b, %acc : !tile, !tile, !sums
      scf.yield %next : !sums
    }
    tile.store %sum, %y[%m, %c0] : !sums, memref<64x64xf32>
  }
}"""


@pytest.mark.cuda
@pytest.mark.hopper
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_racecheck_accepts_threads_that_read_what_a_producer_copied(tmp_path):
    sanitizer = "compute-sanitizer", "--tool", "racecheck", "--target-processes", "all"
    arrays = "random:128x1024", "random:1024x64", "random:64x64"
    command = "weft-run", place(NEGATED_ROWS, tmp_path), "--target", "sm_90a", "--check", *arrays
    result = subprocess.run([*sanitizer, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "SUMMARY: 0 hazards" in result.stdout, result.stdout
