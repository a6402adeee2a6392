// out = x * w, where w holds int4 codes with a scale for each 128 rows of each
// column. Any sizes will do.
//
// The packing is part of the type: this one is what weft.pack calls
// "mma_fragment". The kernel indexes the weight as a plain K x N matrix, and is
// as right with any other interleave.

!matrix = memref<?x?xf16, strided<[?, ?], offset: ?>>
!codes = memref<?x?xi4, #tile.interleave<rows_per_tile = 64, columns = 16,
                                         order = ((2,4,2,4),(8,2)):((4,32,2,8),(128,1))>>

tile.kernel @matmul_int4(%x: !matrix, %w: !codes, %scales: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %M = memref.dim %x, %c0 : !matrix
  %K = memref.dim %x, %c1 : !matrix
  %N = memref.dim %w, %c1 : !codes

  // The host checks these before each launch.
  %groups = arith.ceildivui %K, %c128 : index
  %w_rows = memref.dim %w, %c0 : !codes
  %scale_rows = memref.dim %scales, %c0 : !matrix
  %scale_columns = memref.dim %scales, %c1 : !matrix
  %out_rows = memref.dim %out, %c0 : !matrix
  %out_columns = memref.dim %out, %c1 : !matrix
  %same_k = arith.cmpi eq, %K, %w_rows : index
  %same_groups = arith.cmpi eq, %groups, %scale_rows : index
  %same_columns = arith.cmpi eq, %N, %scale_columns : index
  %same_m = arith.cmpi eq, %M, %out_rows : index
  %same_n = arith.cmpi eq, %N, %out_columns : index
  cf.assert %same_k, "w needs a row for each column of x"
  cf.assert %same_groups, "scales needs a row for each 128 of w"
  cf.assert %same_columns, "scales needs as many columns as w"
  cf.assert %same_m, "out needs as many rows as x"
  cf.assert %same_n, "out needs as many columns as w"

  scf.forall (%m, %n) = (0, 0) to (%M, %N) step (16, 128) {
    %zero = arith.constant dense<0.0> : tensor<16x128xf32>
    %no_bias = arith.constant 0.0 : f16
    %sum = scf.for %k = %c0 to %K step %c128 iter_args(%acc = %zero) -> tensor<16x128xf32> {
      %a = tile.load %x[%m, %k] : !matrix -> tensor<16x128xf16>
      %q = tile.load %w[%k, %n] : !codes -> tensor<128x128xi4>
      %g = arith.divui %k, %c128 : index
      %s = tile.load %scales[%g, %n] : !matrix -> tensor<1x128xf16>
      // Dequantizing is an FMA, whose operands broadcast.
      %b = tile.fma %q, %s, %no_bias : tensor<128x128xi4>, tensor<1x128xf16>, f16 -> tensor<128x128xf16>
      %next = tile.mma %a, %b, %acc : tensor<16x128xf16>, tensor<128x128xf16>, tensor<16x128xf32>
      scf.yield %next : tensor<16x128xf32>
    }
    %result = arith.truncf %sum : tensor<16x128xf32> to tensor<16x128xf16>
    tile.store %result, %out[%m, %n] : tensor<16x128xf16>, !matrix
  }
}
