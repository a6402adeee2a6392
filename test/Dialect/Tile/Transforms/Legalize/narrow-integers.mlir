// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-normalize | FileCheck %s

// Only the scalar needs 64 bits.
// CHECK-LABEL: @mask
// CHECK: %[[IOTA:.*]] = tile.iota along 0 : tensor<64xi32>
// CHECK-NOT: tensor<64xindex>
// CHECK: %[[LIMIT:.*]] = tile.broadcast %{{.*}} : i32 -> tensor<64xi32>
// CHECK: arith.cmpi slt, %[[IOTA]], %[[LIMIT]]
tile.kernel @mask(%out: memref<?xi8>, %n: index, %end: index) {
  %iota = tile.iota along 0 : tensor<64xindex>
  %first = tile.broadcast %n : index -> tensor<64xindex>
  %places = arith.addi %first, %iota : tensor<64xindex>
  %limit = tile.broadcast %end : index -> tensor<64xindex>
  %inside = arith.cmpi slt, %places, %limit : tensor<64xindex>
  %bytes = arith.extui %inside : tensor<64xi1> to tensor<64xi8>
  tile.store %bytes, %out[%n] : tensor<64xi8>, memref<?xi8>
}

// The product may overflow 32 bits, so it loses its flag.
// CHECK-LABEL: @low_bits
// CHECK: arith.muli %{{[^ ]*}}, %{{[^ ]*}} : tensor<64xi32>
// CHECK: tile.reduce {{.*}} : tensor<64xi32> -> i32
// CHECK-NOT: i64
tile.kernel @low_bits(%x: memref<?xi32>, %n: index) {
  %words = tile.load %x[%n] : memref<?xi32> -> tensor<64xi32>
  %wide = arith.extsi %words : tensor<64xi32> to tensor<64xi64>
  %squares = arith.muli %wide, %wide overflow<nsw> : tensor<64xi64>
  %sum = tile.reduce %squares along 0 : tensor<64xi64> -> i64 {
  ^combine(%a: i64, %b: i64):
    %c = arith.addi %a, %b : i64
    tile.yield %c : i64
  }
  %low = arith.trunci %sum : i64 to i32
  tile.store %low, %x[%n] : i32, memref<?xi32>
}

// The low bits of a quotient depend on the high bits of its dividend.
// CHECK-LABEL: @high_bits
// CHECK: arith.muli {{.*}} : tensor<64xi64>
// CHECK: arith.divsi {{.*}} : tensor<64xi64>
tile.kernel @high_bits(%x: memref<?xi32>, %n: index) {
  %words = tile.load %x[%n] : memref<?xi32> -> tensor<64xi32>
  %wide = arith.extsi %words : tensor<64xi32> to tensor<64xi64>
  %squares = arith.muli %wide, %wide : tensor<64xi64>
  %seven = arith.constant dense<7> : tensor<64xi64>
  %quotients = arith.divsi %squares, %seven : tensor<64xi64>
  %low = arith.trunci %quotients : tensor<64xi64> to tensor<64xi32>
  tile.store %low, %x[%n] : tensor<64xi32>, memref<?xi32>
}

// A tile that starts at a multiple of the divisor has fixed remainders.
// CHECK-LABEL: @within_pages
// CHECK: scf.for %[[N:[a-z0-9]+]] =
// CHECK-NOT: arith.andi %[[N]]
// CHECK: arith.remui {{.*}} : tensor<64xi32>
tile.kernel @within_pages(%out: memref<?xi32>, %end: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %page = arith.constant dense<16> : tensor<64xindex>
  scf.for %n = %c0 to %end step %c64 {
    %iota = tile.iota along 0 : tensor<64xindex>
    %first = tile.broadcast %n : index -> tensor<64xindex>
    %places = arith.addi %first, %iota : tensor<64xindex>
    %within = arith.remui %places, %page : tensor<64xindex>
    %words = arith.index_cast %within : tensor<64xindex> to tensor<64xi32>
    tile.store %words, %out[%n] : tensor<64xi32>, memref<?xi32>
  }
}
