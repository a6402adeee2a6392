// c = a * b in f16, in tiles that suit Mali. It sums in f16 too, which doubles
// the rate of FMAs and keeps only 11 bits of each sum.

!matrix = memref<?x?xf16, strided<[?, ?], offset: ?>>

tile.kernel @matmul_f16(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %M = memref.dim %a, %c0 : !matrix
  %K = memref.dim %a, %c1 : !matrix
  %N = memref.dim %b, %c1 : !matrix

  // The host checks these before each launch.
  %b_rows = memref.dim %b, %c0 : !matrix
  %c_rows = memref.dim %c, %c0 : !matrix
  %c_columns = memref.dim %c, %c1 : !matrix
  %same_k = arith.cmpi eq, %K, %b_rows : index
  %same_m = arith.cmpi eq, %M, %c_rows : index
  %same_n = arith.cmpi eq, %N, %c_columns : index
  cf.assert %same_k, "b needs a row for each column of a"
  cf.assert %same_m, "c needs as many rows as a"
  cf.assert %same_n, "c needs as many columns as b"

  scf.forall (%m, %n) = (0, 0) to (%M, %N) step (32, 128) {
    %zero = arith.constant dense<0.0> : tensor<32x128xf16>
    %sum = scf.for %k = %c0 to %K step %c16 iter_args(%acc = %zero) -> tensor<32x128xf16> {
      // Loads past an edge give zeros, and stores there are dropped.
      %x = tile.load %a[%m, %k] : !matrix -> tensor<32x16xf16>
      %y = tile.load %b[%k, %n] : !matrix -> tensor<16x128xf16>
      %next = tile.mma %x, %y, %acc : tensor<32x16xf16>, tensor<16x128xf16>, tensor<32x128xf16>
      scf.yield %next : tensor<32x128xf16>
    }
    tile.store %sum, %c[%m, %n] : tensor<32x128xf16>, !matrix
  }
}
