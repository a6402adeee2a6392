"""Loads of interleaved weights, their conversion to floats, and products on them."""

import re

import numpy as np
import pytest
from harness import (
    HOPPER,
    MALI,
    NVIDIA_TARGETS,
    TARGETS,
    Out,
    assemble,
    assert_equal,
    poisoned,
    report,
    run,
)
from packed_kernels import FASTERTRANSFORMER, FRAGMENT, PackedMatmul, random_codes

LOADS = {
    "whole tiles": (FRAGMENT[4], "i4", (64, 32)),
    "half a tile": (FRAGMENT[4], "i4", (32, 16)),
    "half a word": (FRAGMENT[4], "i4", (16, 8)),
    "bytes": (FRAGMENT[8], "i8", (64, 16)),
    "top bit flipped": (FASTERTRANSFORMER, "i4", (64, 8)),
    "part of a biased tile": (FASTERTRANSFORMER, "i4", (32, 2)),
    "any bias": ("rows_per_tile = 8, columns = 2, bias = 5", "i8", (16, 4)),
    "odd tiles": ("rows_per_tile = 3, columns = 8", "i4", (6, 8)),
    "across odd tiles": ("rows_per_tile = 6, columns = 3", "i16", (4, 5)),
}


def unpacker(interleave, type_, tile):
    """Copies each expert to plain memory, from a tile before the weight to a tile past it."""
    k, n = tile
    weight = f"memref<?x?x?x{type_}, #tile.interleave<{interleave}>>"
    return f"""
    tile.kernel @unpack(%w: {weight}, %out: memref<?x?x?xi32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %rows = arith.constant {k} : index
      %E = memref.dim %out, %c0 : memref<?x?x?xi32>
      %K = memref.dim %out, %c1 : memref<?x?x?xi32>
      %N = memref.dim %out, %c2 : memref<?x?x?xi32>
      scf.forall (%e, %k, %n) = (0, 0, 0) to (%E, %K, %N) step (1, {k}, {n}) {{
        %row = arith.subi %k, %rows : index
        %q = tile.load %w[%e, %row, %n] : {weight} -> tensor<{k}x{n}x{type_}>
        %wide = arith.extsi %q : tensor<{k}x{n}x{type_}> to tensor<{k}x{n}xi32>
        tile.store %wide, %out[%e, %k, %n] : tensor<{k}x{n}xi32>, memref<?x?x?xi32>
      }}
    }}"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", LOADS)
def test_any_tile_of_any_interleave_reads_logical_values(target, case):
    interleave, type_, tile = LOADS[case]
    codes = random_codes((2, 70, 21), type_)
    expected = np.pad(codes.astype(np.int32), [(0, 1), (tile[0], 70), (0, 20)])
    kernel = unpacker(interleave, type_, tile)
    result = run(kernel, target, codes, Out(poisoned(expected.shape, "i32")))
    assert_equal(result.outputs[0], expected)


@pytest.mark.parametrize("target", TARGETS)
def test_views_padding_and_gathers_of_a_weight(target):
    weight = f"memref<?x?xi4, #tile.interleave<{FASTERTRANSFORMER}>>"
    window, tile = "memref<?x?xi4, #tile.window<2>>", "tensor<8x16xi4>"
    kernel = f"""
    tile.kernel @parts(%w: {weight}, %rows: memref<8x1xi64>, %at: index, %out: memref<?x16xi32>) {{
      %c0 = arith.constant 0 : index
      %c5 = arith.constant 5 : index
      %c8 = arith.constant 8 : index
      %pad = arith.constant -3 : i4
      %v = tile.view %w[%at for %c8, %c5 for %c5] order [1, 0] : {weight} -> {window}
      %part = tile.load %v[%c0, %c0] padding %pad : {window} -> {tile}
      %chosen = tile.load %rows[%c0, %c0] : memref<8x1xi64> -> tensor<8x1xi64>
      %columns = tile.iota along 0 : tensor<16xi32>
      %taken = tile.gather %w[%chosen, %columns]
          : {weight}[tensor<8x1xi64>, tensor<16xi32>] -> {tile}
      %before = arith.constant -1 : index
      %none = tile.load %w[%c0, %before] : {weight} -> i4
      %nones = tile.broadcast %none : i4 -> {tile}
      %same = arith.addi %taken, %nones : {tile}
      %both = tile.concat %part, %same along 0 : {tile}, {tile} -> tensor<16x16xi4>
      %wide = arith.extsi %both : tensor<16x16xi4> to tensor<16x16xi32>
      tile.store %wide, %out[%c0, %c0] : tensor<16x16xi32>, memref<?x16xi32>
    }}"""
    codes = random_codes((70, 16), "i4")
    rows = np.array([[69], [0], [70], [-1], [2**32 + 1], [33], [33], [64]])
    expected = np.full((16, 16), -3)
    expected[:5, :7] = codes[63:, 5:10].T
    expected[8:] = np.where((rows >= 0) & (rows < 70), codes.astype(int)[rows[:, 0] % 70], 0)
    result = run(kernel, target, codes, rows, 63, Out(poisoned((16, 16), "i32")))
    assert_equal(result.outputs[0], expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("interleave", ["", "rows_per_tile = 64, columns = 16"])
def test_every_code_in_every_place_becomes_its_float(target, bits, interleave):
    weight = f"memref<?x?xi{bits}, #tile.interleave<{interleave or FRAGMENT[bits]}>>"
    codes, wide = f"tensor<64x16xi{bits}>", "tensor<64x16xf32>"
    conversions = [(sign, type_) for sign in "su" for type_ in ("f16", "bf16")]
    steps = "".join(
        f"""
        %e{i} = arith.constant {i} : index
        %f{i} = arith.{sign}itofp %q : {codes} to tensor<64x16x{type_}>
        %w{i} = arith.extf %f{i} : tensor<64x16x{type_}> to {wide}
        tile.store %w{i}, %out[%e{i}, %k, %c0] : {wide}, memref<4x?x16xf32>"""
        for i, (sign, type_) in enumerate(conversions)
    )
    kernel = f"""
    tile.kernel @convert(%w: {weight}, %out: memref<4x?x16xf32>) {{
      %c0 = arith.constant 0 : index
      %K = memref.dim %w, %c0 : {weight}
      scf.forall (%k) = (0) to (%K) step (64) {{
        %q = tile.load %w[%k, %c0] : {weight} -> {codes}{steps}
      }}
    }}"""
    values = random_codes((4096, 16), f"i{bits}")
    signed = values.astype(int)
    result = run(kernel, target, values, Out(poisoned((4, 4096, 16), "f32")), check=False)
    assert_equal(result.outputs[0], [signed, signed, signed % (1 << bits), signed % (1 << bits)])


PRODUCTS = {
    "one token": PackedMatmul((8, 64, 256)),
    "narrow": PackedMatmul((16, 128, 128), element="bf16"),
    "wide": PackedMatmul((128, 128, 64), element="bf16"),
    "small groups": PackedMatmul((64, 128, 128), group=32),
    "groups of 16": PackedMatmul((32, 64, 128), group=16, codes="u4"),
    "int8": PackedMatmul((16, 128, 128), codes="i8"),
    "int8 to bf16": PackedMatmul((16, 64, 64), codes="i8", element="bf16"),
    "uint8 to bf16": PackedMatmul((24, 64, 64), codes="u8", element="bf16"),
    "K across warps": PackedMatmul((16, 16, 512)),
    "K across some warps": PackedMatmul((3, 32, 256), element="bf16"),
    "another packing": PackedMatmul((16, 64, 128), interleave=FASTERTRANSFORMER),
}


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("case", PRODUCTS)
@pytest.mark.parametrize("shape", [(1, 256, 4096), (150, 200, 1368), (19, 77, 100)])
def test_products_on_packed_weights(target, case, shape):
    PRODUCTS[case].check(target, *shape)


@pytest.mark.parametrize("target", [MALI])
@pytest.mark.parametrize("codes", ["i4", "u8"])
def test_products_by_fmas_on_packed_weights(target, codes):
    PackedMatmul((2, 64, 64), codes=codes, group=32).check(target, 3, 77, 200)


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("splits", [2, 4, 8])
@pytest.mark.parametrize("k", [0, 128, 2688])
def test_blocks_split_k_however_few_the_trips(target, splits, k):
    PackedMatmul((16, 128, 128), pins=f"tile.splits = {splits}").check(target, 20, 328, k)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("case", ["narrow", "wide", "int8", "K across warps"])
def test_the_fragment_order_takes_wide_reads_and_no_exchange(target, case):
    text = PRODUCTS[case].text
    line = next(i for i, words in enumerate(text.split("\n"), 1) if "tile.load %w" in words)
    about_codes = re.findall(rf"mlir:{line}: (.*)", report(text, target))
    assert any(words.startswith("read shared memory: 16 bytes") for words in about_codes)
    assert not any("conversion" in words for words in about_codes)
    ptx, log = assemble(text, target)
    assert not re.search(r"cvt\.\S*16\.[su]\d", ptx)
    assert " 0 bytes spill stores" in log
    assert "serialized" not in log
