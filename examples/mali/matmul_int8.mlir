// c = a * b, from signed bytes to 32-bit sums, in tiles that suit Mali. A dot
// product takes four bytes along K, so b is fastest in column-major order.

!bytes = memref<?x?xi8, strided<[?, ?], offset: ?>>
!sums = memref<?x?xi32, strided<[?, ?], offset: ?>>

tile.kernel @matmul_int8(%a: !bytes, %b: !bytes, %c: !sums) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %M = memref.dim %a, %c0 : !bytes
  %K = memref.dim %a, %c1 : !bytes
  %N = memref.dim %b, %c1 : !bytes

  // The host checks these before each launch.
  %b_rows = memref.dim %b, %c0 : !bytes
  %c_rows = memref.dim %c, %c0 : !sums
  %c_columns = memref.dim %c, %c1 : !sums
  %same_k = arith.cmpi eq, %K, %b_rows : index
  %same_m = arith.cmpi eq, %M, %c_rows : index
  %same_n = arith.cmpi eq, %N, %c_columns : index
  cf.assert %same_k, "b needs a row for each column of a"
  cf.assert %same_m, "c needs as many rows as a"
  cf.assert %same_n, "c needs as many columns as b"

  scf.forall (%m, %n) = (0, 0) to (%M, %N) step (32, 32) {
    %zero = arith.constant dense<0> : tensor<32x32xi32>
    %sum = scf.for %k = %c0 to %K step %c32 iter_args(%acc = %zero) -> tensor<32x32xi32> {
      // Loads past an edge give zeros, and stores there are dropped.
      %x = tile.load %a[%m, %k] : !bytes -> tensor<32x32xi8>
      %y = tile.load %b[%k, %n] : !bytes -> tensor<32x32xi8>
      %next = tile.mma %x, %y, %acc : tensor<32x32xi8>, tensor<32x32xi8>, tensor<32x32xi32>
      scf.yield %next : tensor<32x32xi32>
    }
    tile.store %sum, %c[%m, %n] : tensor<32x32xi32>, !sums
  }
}
