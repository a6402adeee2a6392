"""Kernels on interleaved weights."""

from dataclasses import dataclass

import numpy as np
from harness import DTYPES, Out, assert_equal, poisoned, run, small_integers

FRAGMENT = {
    4: "rows_per_tile = 64, columns = 16, order = ((2,4,2,4),(8,2)):((4,32,2,8),(128,1))",
    8: "rows_per_tile = 32, columns = 16, order = ((2,4,2,2),(8,2)):((2,16,4,8),(64,1))",
}
FASTERTRANSFORMER = "rows_per_tile = 64, columns = 4, order = ((8,4,2),4):((4,1,32),64), bias = 8"


def random_codes(shape, type_):
    bits = int(type_[1:])
    low = 0 if type_[0] == "u" else -(1 << bits - 1)
    codes = np.random.default_rng(shape).integers(low, low + (1 << bits), shape)
    return codes.astype(DTYPES[type_])


@dataclass
class PackedMatmul:
    """`x @ (codes * scales) + 1`, into f32."""

    tile: tuple
    codes: str = "i4"
    element: str = "f16"
    group: int = 128
    interleave: str = ""
    pins: str = ""

    @property
    def text(self):
        m, n, k = self.tile
        bits, element = int(self.codes[1:]), self.element
        is_unsigned = self.codes[0] == "u"
        matrix, result = f"memref<?x?x{element}>", "memref<?x?xf32>"
        weight = f"memref<?x?xi{bits}, #tile.interleave<{self.interleave or FRAGMENT[bits]}>>"
        left, right = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>"
        codes, sums = f"tensor<{k}x{n}xi{bits}>", f"tensor<{m}x{n}xf32>"
        scales = f"tensor<{max(k // self.group, 1)}x{n}x{element}>"
        return f"""
        tile.kernel @packed(%x: {matrix},
                            %w: {weight} {{tile.constant{", tile.unsigned" * is_unsigned}}},
                            %s: {matrix} {{tile.constant}}, %out: {result})
            attributes {{{self.pins}}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %group = arith.constant {self.group} : index
          %step = arith.constant {k} : index
          %M = memref.dim %x, %c0 : {matrix}
          %K = memref.dim %w, %c0 : {weight}
          %N = memref.dim %w, %c1 : {weight}
          %ones = arith.constant dense<1.0> : {sums}
          scf.forall (%m, %n) = (0, 0) to (%M, %N) step ({m}, {n}) {{
            %sum = scf.for %k = %c0 to %K step %step iter_args(%acc = %ones) -> {sums} {{
              %a = tile.load %x[%m, %k] : {matrix} -> {left}
              %q = tile.load %w[%k, %n] : {weight} -> {codes}
              %g = arith.divui %k, %group : index
              %factors = tile.load %s[%g, %n] : {matrix} -> {scales}
              %f = arith.{"u" if is_unsigned else "s"}itofp %q : {codes} to {right}
              %spread = tile.broadcast %factors : {scales} -> {right}
              %b = arith.mulf %f, %spread : {right}
              %next = tile.mma %a, %b, %acc : {left}, {right}, {sums}
              scf.yield %next : {sums}
            }}
            tile.store %sum, %out[%m, %n] : {sums}, {result}
          }}
        }}"""

    def check(self, target, m, n, k):
        """Scales are powers of two, so every sum is exact."""
        x = small_integers((m, k), self.element)
        codes = random_codes((k, n), self.codes)
        exponents = small_integers((-(-k // self.group), n), "i32", limit=2)
        scales = (2.0**exponents).astype(DTYPES[self.element])
        result = run(self.text, target, x, codes, scales, Out(poisoned((m, n), "f32")), check=False)
        weight = codes.astype(np.float64) * np.repeat(2.0**exponents, self.group, 0)[:k]
        assert_equal(result.outputs[0], x.astype(np.float64) @ weight + 1)
        return result
