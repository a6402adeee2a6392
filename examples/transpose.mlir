// y = x transposed. Both arrays are accessed along their rows, so on NVIDIA the
// tile crosses shared memory, under a swizzle that leaves no bank conflict.

!matrix = memref<?x?xf32>

tile.kernel @transpose(%x: !matrix, %y: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %x, %c0 : !matrix
  %columns = memref.dim %x, %c1 : !matrix

  %y_rows = memref.dim %y, %c0 : !matrix
  %y_columns = memref.dim %y, %c1 : !matrix
  %same_rows = arith.cmpi eq, %columns, %y_rows : index
  %same_columns = arith.cmpi eq, %rows, %y_columns : index
  cf.assert %same_rows, "y needs a row for each column of x"
  cf.assert %same_columns, "y needs a column for each row of x"

  scf.forall (%i, %j) = (0, 0) to (%rows, %columns) step (64, 64) {
    %tile = tile.load %x[%i, %j] : !matrix -> tensor<64x64xf32>
    %turned = tile.transpose %tile order [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
    tile.store %turned, %y[%j, %i] : tensor<64x64xf32>, !matrix
  }
}
