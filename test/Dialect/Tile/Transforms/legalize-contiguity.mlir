// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-legalize-contiguity -o %t
// RUN: FileCheck %s --implicit-check-not=tile.kernel < %t
// A second run changes nothing.
// RUN: weft-opt %t --tile-legalize-contiguity | diff %t -
// RUN: weft-opt %examples/matmul.mlir --tile-attach-target=target=sm_90a --tile-legalize-contiguity \
// RUN:   | FileCheck %s --check-prefix=MATMUL --implicit-check-not=tile.kernel

!strided = memref<?x?xf32, strided<[?, ?], offset: ?>>

// CHECK: tile.kernel @fill_v0(%x: memref<?x?xf32, strided<[?, 1], offset: ?>> {tile.alignment = 16 : i64}
// CHECK-SAME: "x row-major", tile.guard = "16 <= alignment(0) && stride(0, 0) % 4 == 0 && (stride(0, 1) == 1 || extent(0, 1) <= 1)
// CHECK: tile.kernel @fill_v1(%x: memref<?x?xf32, strided<[1, ?], offset: ?>>
// CHECK-SAME: "x column-major"
// The general variant trusts nothing, not even the source's own claim.
// CHECK: tile.kernel @fill_v2(%x: memref<?x?xf32, strided<[?, ?], offset: ?>>, %i
// CHECK-SAME: "general", tile.guard = "1", tile.variant_of = "fill"
tile.kernel @fill(%x: !strided {tile.alignment = 16}, %i: index) {
  %zero = arith.constant dense<0.0> : tensor<8x8xf32>
  tile.store %zero, %x[%i, %i] : tensor<8x8xf32>, !strided
}

// CHECK: tile.kernel @scalar_v0{{.*}}"general"
tile.kernel @scalar(%x: !strided, %i: index, %v: f32) {
  tile.store %v, %x[%i, %i] : f32, !strided
}

// MATMUL: tile.kernel @matmul_v0({{.*}}tile.bulk{{.*}}"a row-major, b row-major, c row-major"{{.*}}0 < extent(0, 0)
// MATMUL: tile.kernel @matmul_v1({{.*}}"a row-major, b column-major, c row-major"
// MATMUL-COUNT-5: tile.kernel
// MATMUL: tile.kernel @matmul_v7({{.*}}"general"
