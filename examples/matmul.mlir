// c = a * b in bf16, summed in f32. Any sizes and any strides will do.
//
// The kernel names no thread, barrier or shared buffer. On Hopper it becomes a
// persistent kernel on TMA and wgmma; on sm_80, one on cp.async and mma.sync.

!matrix = memref<?x?xbf16, strided<[?, ?], offset: ?>>

tile.kernel @matmul(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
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

  scf.forall (%m, %n) = (0, 0) to (%M, %N) step (128, 256) {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %sum = scf.for %k = %c0 to %K step %c64 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      // Loads past an edge give zeros, and stores there are dropped.
      %x = tile.load %a[%m, %k] : !matrix -> tensor<128x64xbf16>
      %y = tile.load %b[%k, %n] : !matrix -> tensor<64x256xbf16>
      %next = tile.mma %x, %y, %acc : tensor<128x64xbf16>, tensor<64x256xbf16>, tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %result = arith.truncf %sum : tensor<128x256xf32> to tensor<128x256xbf16>
    tile.store %result, %c[%m, %n] : tensor<128x256xbf16>, !matrix
  }
}
