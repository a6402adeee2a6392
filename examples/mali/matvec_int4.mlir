// y = x * w, where w is 4-bit codes times a scale for each group of 128 rows, as
// `weft.quantize(w, bits=4, group_size=128)` packs it. A group is summed in f16,
// two products at a time, and the groups are summed in f32.

!packed = memref<?x?xi4, #tile.interleave<rows_per_tile = 64, columns = 16,
                                          order = ((2,4,2,4),(8,2)):((4,32,2,8),(128,1))>>

tile.kernel @matvec_int4(%x: memref<?xf16>, %w: !packed, %scales: memref<?x?xf16>,
                         %y: memref<?xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %group = arith.constant 128 : index
  %K = memref.dim %x, %c0 : memref<?xf16>
  %N = memref.dim %y, %c0 : memref<?xf16>

  // The host checks these before each launch.
  %w_rows = memref.dim %w, %c0 : !packed
  %w_columns = memref.dim %w, %c1 : !packed
  %scale_rows = memref.dim %scales, %c0 : memref<?x?xf16>
  %scale_columns = memref.dim %scales, %c1 : memref<?x?xf16>
  %groups = arith.ceildivui %K, %group : index
  %same_k = arith.cmpi eq, %K, %w_rows : index
  %same_n = arith.cmpi eq, %N, %w_columns : index
  %every_group = arith.cmpi eq, %groups, %scale_rows : index
  %every_column = arith.cmpi eq, %N, %scale_columns : index
  cf.assert %same_k, "w needs a row for each element of x"
  cf.assert %same_n, "w needs a column for each element of y"
  cf.assert %every_group, "scales needs a row for each 128 rows of w"
  cf.assert %every_column, "scales needs as many columns as w"

  scf.forall (%n) = (0) to (%N) step (128) {
    %zero = arith.constant dense<0.0> : tensor<1x128xf32>
    %sum = scf.for %k = %c0 to %K step %group iter_args(%acc = %zero) -> tensor<1x128xf32> {
      %inputs = tile.load %x[%k] : memref<?xf16> -> tensor<128xf16>
      %row = tile.broadcast %inputs : tensor<128xf16> -> tensor<1x128xf16>
      %codes = tile.load %w[%k, %n] : !packed -> tensor<128x128xi4>
      %g = arith.divui %k, %group : index
      %scale = tile.load %scales[%g, %n] : memref<?x?xf16> -> tensor<1x128xf16>
      %no_bias = arith.constant 0.0 : f16
      %weights = tile.fma %codes, %scale, %no_bias
          : tensor<128x128xi4>, tensor<1x128xf16>, f16 -> tensor<128x128xf16>
      %none = arith.constant dense<0.0> : tensor<1x128xf16>
      %part = tile.mma %row, %weights, %none
          : tensor<1x128xf16>, tensor<128x128xf16>, tensor<1x128xf16>
      %wide = arith.extf %part : tensor<1x128xf16> to tensor<1x128xf32>
      %next = arith.addf %acc, %wide : tensor<1x128xf32>
      scf.yield %next : tensor<1x128xf32>
    }
    %narrow = arith.truncf %sum : tensor<1x128xf32> to tensor<1x128xf16>
    %result = tile.reshape %narrow : tensor<1x128xf16> -> tensor<128xf16>
    tile.store %result, %y[%n] : tensor<128xf16>, memref<?xf16>
  }
}
