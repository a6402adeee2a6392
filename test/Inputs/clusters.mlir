// Products whose blocks work in clusters on sm_90a, with their arguments already guarded.
!in = memref<?x?xf16>
!out = memref<?x?xf32>
!sums = tensor<64x64xf32>

tile.kernel @pairs(%a: !in {tile.alignment = 16, tile.bulk}, %b: !in {tile.alignment = 16, tile.bulk}, %c: !out,
                   %K: index) attributes {tile.resident_blocks = 1, tile.splits = 1, tile.stages = 2} {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %M = memref.dim %a, %c0 : !in
  %zero = arith.constant dense<0.0> : !sums
  scf.forall (%m, %n) = (0, 0) to (%M, 192) step (64, 64) {
    %sum = scf.for %k = %c0 to %K step %c32 iter_args(%acc = %zero) -> !sums {
      %x = tile.load %a[%m, %k] : !in -> tensor<64x32xf16>
      %y = tile.load %b[%k, %n] : !in -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !sums
      scf.yield %next : !sums
    }
    tile.store %sum, %c[%m, %n] : !sums, !out
  }
}

tile.kernel @split(%a: !in {tile.alignment = 16, tile.bulk}, %b: !in {tile.alignment = 16, tile.bulk, tile.constant},
                   %c: !out, %K: index) attributes {tile.splits = 4} {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant dense<0.0> : !sums
  scf.forall (%m) = (0) to (320) step (64) {
    %sum = scf.for %k = %c0 to %K step %c32 iter_args(%acc = %zero) -> !sums {
      %x = tile.load %a[%m, %k] : !in -> tensor<64x32xf16>
      %y = tile.load %b[%k, %c0] : !in -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !sums
      scf.yield %next : !sums
    }
    tile.store %sum, %c[%m, %c0] : !sums, !out
  }
}
