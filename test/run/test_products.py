"""`tile.mma` on every type of operand, and in every way that a product is shared out."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from harness import (
    DTYPES,
    HOPPER,
    MALI,
    NVIDIA_TARGETS,
    TARGETS,
    Out,
    assemble,
    assert_equal,
    poisoned,
    run,
    small_integers,
)

E4M3, E5M2 = "f8E4M3FN", "f8E5M2"


def random_operand(shape, type_, seed, order):
    """Integers take their whole range. Floats are small, so that even fp8's sums are exact."""
    if "f" in type_:
        return small_integers(shape, type_, seed, order)
    bits = int(type_[1:])
    low = 0 if type_[0] == "u" else -(1 << bits - 1)
    values = np.random.default_rng([seed, *shape]).integers(low, low + (1 << bits), shape)
    return np.asarray(values.astype(DTYPES[type_]), order=order)


@dataclass(frozen=True)
class Product:
    """`a @ b + start`."""

    tile: tuple
    a: str = "f16"
    b: str = "f16"
    sums: str = "f32"
    out: str = ""
    start: int = 1
    tf32: bool = False
    pins: str = ""

    def __str__(self):
        parts = ["x".join(map(str, self.tile)), self.a, self.b, self.tf32 and "tf32", self.pins]
        return "-".join(filter(None, parts))

    @property
    def text(self):
        m, n, k = self.tile
        a, b = (type_.replace("u", "i") for type_ in (self.a, self.b))
        a_sign, b_sign = ("unsigned" * (type_[0] == "u") for type_ in (self.a, self.b))
        a_mark, b_mark = (sign and "{tile.unsigned}" for sign in (a_sign, b_sign))
        out = self.out or self.sums
        start = float(self.start) if "f" in self.sums else self.start
        return f"""
        !a = memref<?x?x{a}, strided<[?, ?], offset: ?>>
        !b = memref<?x?x{b}, strided<[?, ?], offset: ?>>
        !c = memref<?x?x{out}>
        !left = tensor<{m}x{k}x{a}>
        !right = tensor<{k}x{n}x{b}>
        !sums = tensor<{m}x{n}x{self.sums}>
        !result = tensor<{m}x{n}x{out}>
        tile.kernel @product(%a: !a {a_mark}, %b: !b {b_mark}, %c: !c) attributes {{{self.pins}}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %step = arith.constant {k} : index
          %M = memref.dim %c, %c0 : !c
          %N = memref.dim %c, %c1 : !c
          %K = memref.dim %a, %c1 : !a
          %start = arith.constant dense<{start}> : !sums
          scf.forall (%m, %n) = (0, 0) to (%M, %N) step ({m}, {n}) {{
            %sum = scf.for %k = %c0 to %K step %step iter_args(%acc = %start) -> !sums {{
              %x = tile.load %a[%m, %k] : !a -> !left
              %y = tile.load %b[%k, %n] : !b -> !right
              %next = tile.mma {a_sign} %x, {b_sign} %y, %acc {"{tf32}" * self.tf32}
                  : !left, !right, !sums
              scf.yield %next : !sums
            }}
            %result = arith.{"truncf" if self.out else "bitcast"} %sum : !sums to !result
            tile.store %result, %c[%m, %n] : !result, !c
          }}
        }}"""

    def multiply(self, target, a, b):
        out = Out(poisoned((len(a), b.shape[1]), self.out or self.sums))
        return run(self.text, target, a, b, out, check=False).outputs[0]

    def check(self, target, m, n, k, b_order="C"):
        a = random_operand((m, k), self.a, 1, "C")
        b = random_operand((k, n), self.b, 2, b_order)
        expected = a.astype(np.float64) @ b.astype(np.float64) + self.start
        assert_equal(self.multiply(target, a, b), expected)


B_ORDERS = pytest.mark.parametrize("b_order", "FC", ids=["b along K", "b row-major"])
TYPED = [
    Product((128, 128, 16), "f32", "f32"),
    Product((128, 128, 32), "f32", "f32", tf32=True),
    Product((128, 128, 128), "i8", "i8", "i32"),
    Product((128, 128, 64), "u8", "i8", "i32"),
    Product((128, 128, 64), "u8", "u8", "i32"),
    Product((128, 128, 128), E4M3, E4M3),
    Product((128, 128, 64), E5M2, E5M2),
    Product((128, 128, 64), E4M3, E5M2),
    Product((128, 128, 64), E5M2, E4M3),
    Product((128, 128, 64), "i4", "i4", "i32"),
    Product((128, 128, 64), "i8", "u4", "i32"),
    Product((128, 128, 64), "f16", E4M3),
    Product((128, 128, 64), E5M2, "bf16"),
    Product((64, 64, 16), "f16", "bf16"),
    Product((64, 64, 16), "f32", "f16"),
    Product((64, 64, 16), "i16", "i4", "i32"),
    # These swap their operands.
    Product((16, 128, 128), "i8", "i8", "i32"),
    Product((16, 128, 128), "u8", "i8", "i32"),
    Product((16, 128, 128), E4M3, E5M2),
    Product((8, 64, 64), "f32", "f32", tf32=True),
]


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("product", TYPED, ids=str)
@B_ORDERS
def test_operand_types(target, product, b_order):
    product.check(target, 200, 288, 416, b_order)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("product", TYPED, ids=str)
def test_operand_types_with_odd_extents(target, product):
    product.check(target, 131, 77, 201)


@pytest.mark.parametrize("target", [MALI])
@pytest.mark.parametrize(
    "product", [replace(product, tile=(8, 16, 8)) for product in TYPED[1:-4]], ids=str
)
@B_ORDERS
def test_operand_types_on_mali(target, product, b_order):
    product.check(target, 12, 32, 48, b_order)


def multiply_by_identity(target, tf32, b_order):
    a = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float32)
    product = Product((32, 32, 8), "f32", "f32", start=0, tf32=tf32)
    return a, product.multiply(target, a, np.eye(64, dtype=np.float32, order=b_order))


@pytest.mark.parametrize("target", TARGETS)
@B_ORDERS
def test_f32_keeps_every_bit(target, b_order):
    a, result = multiply_by_identity(target, False, b_order)
    assert_equal(result, a)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@B_ORDERS
def test_tf32_rounds_to_the_nearest_of_11_bits(target, b_order):
    a, result = multiply_by_identity(target, True, b_order)
    assert not (result.view(np.uint32) % 2**13).any()
    np.testing.assert_allclose(result, a, rtol=2**-11)


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
def test_fp8_sums_keep_24_bits_between_products(target):
    a, b = np.zeros((64, 1024), DTYPES[E4M3]), np.ones((1024, 64), DTYPES[E4M3], order="F")
    a[:, 0], b[0] = 256, 256
    a[:, 64::64] = 1
    product = Product((64, 64, 64), E4M3, E4M3, start=0, pins="tile.splits = 1")
    assert (product.multiply(target, a, b) == 65536 + 15).all()


NARROW = [
    Product((16, 16, 256)),
    Product((1, 16, 512), "bf16", "bf16"),
    Product((3, 32, 256)),
    Product((32, 8, 128), out="f16"),
    Product((8, 64, 128)),
    Product((16, 128, 64), "bf16", "bf16", out="bf16"),
    Product((64, 64, 64)),
    Product((128, 24, 64)),
    Product((16, 16, 512), "i8", "i8", "i32"),
]


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
@pytest.mark.parametrize("product", NARROW, ids=str)
@pytest.mark.parametrize(
    ("size", "b_order"),
    [((1, 256, 8192), "F"), ((40, 208, 2768), "C"), ((300, 4096, 512), "F"), ((19, 77, 2101), "C")],
    ids=["one row", "few tiles", "many tiles", "odd"],
)
def test_narrow_products(target, product, size, b_order):
    product.check(target, *size, b_order)


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("splits", [2, 4, 8])
@pytest.mark.parametrize("k", [0, 64, 1352])
def test_blocks_split_a_wide_product(target, splits, k):
    Product((128, 128, 64), pins=f"tile.splits = {splits}").check(target, 200, 328, k)


@pytest.mark.parametrize(
    ("target", "tile", "pins"),
    [
        pytest.param("sm_80", (16, 16, 256), "", marks=pytest.mark.cuda),
        pytest.param("sm_90a", (32, 8, 128), "", marks=HOPPER.marks),
        pytest.param("sm_90a", (16, 128, 64), "tile.splits = 4", marks=HOPPER.marks),
    ],
    ids=["warps", "warps and blocks", "blocks"],
)
def test_partial_sums_are_not_rounded_to_the_result_type(target, tile, pins):
    """In f16, 2048 + 1 is 2048. Each row has its three terms in other parts of K."""
    a, b = np.zeros((64, 2048), np.float16), np.ones((2048, 128), np.float16)
    rng = np.random.default_rng(0)
    for row in a:
        row[rng.choice(len(row), 3, replace=False)] = 2048, 1, 1
    product = Product(tile, out="f16", start=0, pins=pins)
    for _ in range(3):
        assert (product.multiply(target, a, b) == 2050).all()


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
def test_split_sums_are_repeatable(target):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(16, 8192), (8192, 64)])
    first, *others = (Product((16, 16, 256)).multiply(target, a, b) for _ in range(3))
    for other in others:
        assert_equal(other, first)


MULTICAST = [
    Product((128, 256, 64), out="f16"),
    Product((128, 128, 64), "bf16", "bf16"),
    Product((64, 64, 32), pins="tile.multicast = 2, tile.splits = 1"),
    # These pairs lie along the rows, and share `a`.
    Product((256, 128, 64), out="f16"),
]


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("product", MULTICAST, ids=str)
@pytest.mark.parametrize(
    ("rows", "columns", "k"),
    [(1, 3, 200), (2, 1, 8), (3, 2, 200), (4, 3, 1000), (18, 25, 200), (19, 25, 200), (34, 18, 64)],
)
@B_ORDERS
def test_multicast(target, product, rows, columns, k, b_order):
    """An even count of tiles runs in pairs, and an odd one alone. Some outnumber the SMs."""
    m, n, _ = product.tile
    product.check(target, rows * m - 5, columns * n - 8, k, b_order)


@pytest.mark.parametrize(
    ("product", "instruction"),
    [(NARROW[3], "st.async"), (MULTICAST[2], "multicast::cluster")],
    ids=["split", "multicast"],
)
def test_the_cases_above_do_use_clusters(product, instruction):
    ptx, log = assemble(product.text, "sm_90a")
    assert instruction in ptx
    assert " 0 bytes spill stores" in log


DEFERRED = [
    Product((128, 256, 64), out="f16", pins="tile.tiles_in_flight = 2"),
    # Only the last chunks fit the registers.
    Product((128, 256, 32), "bf16", "bf16", pins="tile.tiles_in_flight = 2"),
    # An odd number of chunks.
    Product((128, 192, 64), out="f16", pins="tile.tiles_in_flight = 2"),
    Product((128, 128, 64), "i8", "i8", "i32", pins="tile.tiles_in_flight = 2"),
]


@pytest.mark.parametrize("target", [HOPPER])
@pytest.mark.parametrize("product", DEFERRED, ids=str)
@pytest.mark.parametrize("trips", [0, 1, 3, 4, 9])
def test_results_leave_during_the_next_tile(target, product, trips):
    """Blocks take two or three tiles. A loop with fewer trips than chunks defers nothing."""
    m, n, k = product.tile
    product.check(target, 18 * m - 5, 16 * n - 16, max(trips * k - 16, 0), "F")


@pytest.mark.parametrize("product", DEFERRED, ids=str)
def test_deferred_results_neither_spill_nor_serialize(product):
    _, log = assemble(product.text, "sm_90a")
    assert " 0 bytes spill stores" in log
    assert "serialized" not in log


def test_no_issue_is_too_wide_for_the_registers():
    """Three groups and a producer start with 128 registers, and 208 columns would need 104."""
    ptx, _ = assemble(Product((192, 208, 64), out="f16").text, "sm_90a")
    assert "wgmma.mma_async.sync.aligned.m64n104k16" in ptx


@pytest.mark.parametrize("target", TARGETS)
def test_an_operand_that_is_a_second_result(target):
    text = """tile.kernel @k(%a: memref<16x32xi32>, %b: memref<32x16xi32>, %y: memref<16x16xi32>) {
      %c0 = arith.constant 0 : index
      %x = tile.load %a[%c0, %c0] : memref<16x32xi32> -> tensor<16x32xi32>
      %w = tile.load %b[%c0, %c0] : memref<32x16xi32> -> tensor<32x16xi32>
      %low, %high = arith.mulsi_extended %x, %x : tensor<16x32xi32>
      %zeros = arith.constant dense<0> : tensor<16x16xi32>
      %r = tile.mma %high, %w, %zeros : tensor<16x32xi32>, tensor<32x16xi32>, tensor<16x16xi32>
      tile.store %r, %y[%c0, %c0] : tensor<16x16xi32>, memref<16x16xi32>
    }"""
    a, b = small_integers((16, 32), "i32"), small_integers((32, 16), "i32")
    result = run(text, target, a << 16, b, Out(poisoned((16, 16), "i32")))
    assert_equal(result.outputs[0], (a * a) @ b)
