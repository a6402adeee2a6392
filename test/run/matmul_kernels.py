"""Variations that a user might make on the example matmul."""

from dataclasses import dataclass

import numpy as np
from harness import Out, assert_equal, poisoned, run, small_integers


@dataclass(frozen=True)
class Matmul:
    m: int = 128
    n: int = 128
    k: int = 64
    type_: str = "f16"
    sum_type: str = "f32"
    out_type: str = "f32"
    # Operands that are stored transposed, and turned back in the kernel.
    transposed: str = ""
    # Operands that are doubled between the load and the product.
    computed: str = ""
    bias_relu: bool = False
    swizzle: str = ""

    def __str__(self):
        extras = [
            self.transposed and f"transposed_{self.transposed}",
            self.computed and f"computed_{self.computed}",
            self.bias_relu and "bias_relu",
            self.swizzle and "pinned",
        ]
        parts = [f"{self.m}x{self.n}x{self.k}", self.type_, self.sum_type, self.out_type, *extras]
        return "-".join(filter(None, parts))

    def operand(self, name, indices, shape):
        tile = f"tensor<{shape[0]}x{shape[1]}x{self.type_}>"
        pin = f"{{tile.swizzle = #tile.swizzle<{self.swizzle}>}}" if self.swizzle else ""
        value = f"%{name}_loaded" if name in self.computed else f"%{name}_tile"
        if name in self.transposed:
            stored = f"tensor<{shape[1]}x{shape[0]}x{self.type_}>"
            text = f"""
              %{name}_stored = tile.load %{name}[{indices[1]}, {indices[0]}] : !in -> {stored}
              {value} = tile.transpose %{name}_stored order [1, 0] : {stored} -> {tile}"""
        else:
            text = f"{value} = tile.load %{name}[{', '.join(indices)}] {pin} : !in -> {tile}"
        if name in self.computed:
            text += f"\n%{name}_tile = arith.addf {value}, {value} : {tile}"
        return text, tile

    def text(self):
        a, a_tile = self.operand("a", ("%m", "%k"), (self.m, self.k))
        b, b_tile = self.operand("b", ("%k", "%n"), (self.k, self.n))
        row = f"tensor<{self.n}x{self.sum_type}>"
        epilogue = f"""
            %row = tile.load %bias[%n] : memref<?x{self.sum_type}> -> {row}
            %rows = tile.broadcast %row : {row} -> !sum
            %biased = arith.addf %sum, %rows : !sum
            %active = arith.maximumf %biased, %zero : !sum"""
        result = "%active" if self.bias_relu else "%sum"
        cast = "bitcast" if self.out_type == self.sum_type else "truncf"
        return f"""
        !in = memref<?x?x{self.type_}, strided<[?, ?], offset: ?>>
        !out = memref<?x?x{self.out_type}, strided<[?, ?], offset: ?>>
        !sum = tensor<{self.m}x{self.n}x{self.sum_type}>
        !result = tensor<{self.m}x{self.n}x{self.out_type}>
        tile.kernel @matmul(%a: !in, %b: !in, %bias: memref<?x{self.sum_type}>, %c: !out) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %step = arith.constant {self.k} : index
          %M = memref.dim %c, %c0 : !out
          %N = memref.dim %c, %c1 : !out
          %K = memref.dim %a, {"%c0" if "a" in self.transposed else "%c1"} : !in
          scf.forall (%m, %n) = (0, 0) to (%M, %N) step ({self.m}, {self.n}) {{
            %zero = arith.constant dense<{"0" if self.sum_type == "i32" else "0.0"}> : !sum
            %sum = scf.for %k = %c0 to %K step %step iter_args(%acc = %zero) -> !sum {{
              {a}
              {b}
              %next = tile.mma %a_tile, %b_tile, %acc : {a_tile}, {b_tile}, !sum
              scf.yield %next : !sum
            }}
            {epilogue if self.bias_relu else ""}
            %result = arith.{cast} {result} : !sum to !result
            tile.store %result, %c[%m, %n] : !result, !out
          }}
        }}"""

    def check(self, target, m, n, k, orders="CCC"):
        """Runs it on small integers, and compares exactly with NumPy."""
        limit = 1 if self.sum_type == "f16" else 3
        a = small_integers((m, k), self.type_, 1, orders[0], limit)
        b = small_integers((k, n), self.type_, 2, orders[1], limit)
        bias = small_integers((n,), self.sum_type, 3)
        expected = a.astype(np.float64) @ b.astype(np.float64) * 2 ** len(self.computed)
        if self.bias_relu:
            expected = np.maximum(expected + bias, 0)
        a, b = (
            x.T.copy(order) if name in self.transposed else x
            for name, x, order in zip("ab", (a, b), orders, strict=False)
        )
        result = run(
            self.text(), target, a, b, bias, Out(poisoned((m, n), self.out_type, orders[2]))
        )
        assert_equal(result.outputs[0], expected)
        return result


# On Hopper it takes wgmma if b is contiguous along K, and otherwise mma.sync.
INT8 = Matmul(64, 64, 64, "i8", "i32", "i32")
# Both operands reach the product through registers.
UNSTAGED = Matmul(transposed="ab", computed="ab")
# Each keeps wgmma on Hopper.
GROUP_SHAPES = [
    Matmul(64, 64, 32),
    Matmul(64, 256, 16, "bf16"),
    Matmul(128, 128, 128, out_type="f16"),
    Matmul(256, 128, 64, "bf16", out_type="bf16"),
    Matmul(192, 96, 48, out_type="f16"),
    Matmul(64, 8, 64),
    Matmul(64, 24, 16, out_type="f16"),
    Matmul(128, 40, 32, "bf16"),
    Matmul(64, 512, 32, out_type="f16"),
    Matmul(transposed="a"),
    Matmul(type_="bf16", transposed="b"),
    Matmul(computed="a"),
    Matmul(computed="b"),
    UNSTAGED,
    Matmul(128, 256, 64, "bf16", out_type="bf16", bias_relu=True),
    Matmul(swizzle="0, 0, 0, bytes"),
    Matmul(swizzle="1, 4, 3, bytes"),
    INT8,
]
# These fit no wgmma, and use mma.sync.
WARP_SHAPES = [
    Matmul(64, 64, 24),
    Matmul(16, 104, 32, "bf16"),
    Matmul(96, 96, 32, out_type="f16", bias_relu=True),
    Matmul(3, 5, 7),
    Matmul(64, 64, 32, sum_type="f16", out_type="f16"),
]
FMA_SHAPES = [
    Matmul(64, 64, 16, "f32"),
    Matmul(24, 40, 6, "f32", bias_relu=True),
    Matmul(32, 32, 8, "f32", transposed="b", computed="a"),
]
# Lavapipe takes seconds to compile a large tile of narrow sums or bytes.
MALI_SHAPES = [
    *(shape for shape in WARP_SHAPES if shape.sum_type == "f32"),
    Matmul(32, 32, 16, sum_type="f16", out_type="f16"),
    Matmul(32, 32, 32, "i8", "i32", "i32"),
    *FMA_SHAPES,
]
