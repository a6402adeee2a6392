// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-insert-barriers \
// RUN:   | FileCheck %s --implicit-check-not=tile.barrier

!array = memref<?xf32>
!buffer = memref<64xf32, #tile.shared>
!tile = tensor<64xf32>

// CHECK-LABEL: @back_edge
// CHECK: scf.for
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.load
tile.kernel @back_edge(%n: index) {
  %t = arith.constant dense<1.0> : !tile
  %buffer = tile.alloc {offset = 0} : !buffer
  scf.for %i = %n to %n step %n {
    tile.store %t, %buffer[%i] : !tile, !buffer
    %u = tile.load %buffer[%i] : !buffer -> !tile
    %v = tile.load %buffer[%n] : !buffer -> !tile
  }
}

// CHECK-LABEL: @reused_space
// CHECK-COUNT-2: tile.store
// CHECK: tile.barrier
// CHECK-NEXT: tile.store
tile.kernel @reused_space(%i: index) {
  %t = arith.constant dense<1.0> : !tile
  %first = tile.alloc {offset = 0} : !buffer
  %apart = tile.alloc {offset = 256} : !buffer
  %again = tile.alloc {offset = 0} : !buffer
  tile.store %t, %first[%i] : !tile, !buffer
  tile.store %t, %apart[%i] : !tile, !buffer
  tile.store %t, %again[%i] : !tile, !buffer
}

// A barrier that may be skipped orders nothing after it.
// CHECK-LABEL: @skipped
// CHECK: scf.if
// CHECK-NEXT: tile.barrier
// CHECK: }
// CHECK-NEXT: tile.barrier
tile.kernel @skipped(%x: !array, %i: index, %if: i1) {
  %t = arith.constant dense<1.0> : !tile
  tile.store %t, %x[%i] : !tile, !array
  scf.if %if {
    %u = tile.load %x[%i] : !array -> !tile
  }
  %v = tile.load %x[%i] : !array -> !tile
}

// CHECK-LABEL: @in_place
// CHECK: tile.store %{{.*}}, %apart
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store %{{.*}}, %same
tile.kernel @in_place(%x: !array, %apart: !array, %same: !array {tile.in_place = 0}, %i: index) {
  %t = tile.load %x[%i] : !array -> !tile
  tile.store %t, %apart[%i] : !tile, !array
  tile.store %t, %same[%i] : !tile, !array
}

!operand = memref<64x64xf16, #tile.shared>

// CHECK-LABEL: @before_wgmma
// CHECK: tile.barrier engines
// CHECK-NEXT: tile.group_mma
tile.kernel @before_wgmma(%i: index) {
  %t = arith.constant dense<1.0> : tensor<64x64xf16>
  %c = arith.constant dense<0.0> : tensor<64x64xf32>
  %b = tile.alloc {offset = 0} : !operand
  tile.store %t, %b[%i, %i] : tensor<64x64xf16>, !operand
  %d = tile.group_mma %b, %b, %c {plan = #tile.mma_plan<"wgmma.f32.f16", shape = [64, 64, 16], units = [1, 1]>} : !operand, !operand, tensor<64x64xf32>
}
