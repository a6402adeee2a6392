// A matmul whose small tiles compile quickly. The pins have it scheduled as a wide one would be.
!matrix = memref<?x?xf16>
tile.kernel @matmul(%a: !matrix, %b: !matrix, %c: !matrix) attributes {tile.resident_blocks = 1, tile.splits = 1} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %M = memref.dim %a, %c0 : !matrix
  %K = memref.dim %a, %c1 : !matrix
  %N = memref.dim %b, %c1 : !matrix
  scf.forall (%m, %n) = (0, 0) to (%M, %N) step (64, 16) {
    %zero = arith.constant dense<0.0> : tensor<64x16xf32>
    %sum = scf.for %k = %c0 to %K step %c32 iter_args(%acc = %zero) -> tensor<64x16xf32> {
      %x = tile.load %a[%m, %k] : !matrix -> tensor<64x32xf16>
      %y = tile.load %b[%k, %n] : !matrix -> tensor<32x16xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x16xf16>, tensor<64x16xf32>
      scf.yield %next : tensor<64x16xf32>
    }
    %result = arith.truncf %sum : tensor<64x16xf32> to tensor<64x16xf16>
    tile.store %result, %c[%m, %n] : tensor<64x16xf16>, !matrix
  }
}
