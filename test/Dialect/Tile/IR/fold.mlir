// RUN: weft-opt %s --canonicalize | FileCheck %s

!array = memref<?x?xf32>
!window = memref<?x?xf32, #tile.window<2>>
!tile = tensor<4x4xf32>

// CHECK-LABEL: @padding
// CHECK: tile.load %x[%i, %i] :
// CHECK: tile.load %x[%i, %i] padding
tile.kernel @padding(%x: !array, %i: index) {
  %zero = arith.constant 0.0 : f32
  %negative_zero = arith.constant -0.0 : f32
  %a = tile.load %x[%i, %i] padding %zero : !array -> !tile
  %b = tile.load %x[%i, %i] padding %negative_zero : !array -> !tile
  tile.store %a, %x[%i, %i] : !tile, !array
  tile.store %b, %x[%i, %i] : !tile, !array
}

// CHECK-LABEL: @whole_view
// CHECK-NEXT: %[[TURNED:.*]] = tile.view %x[:, :] order [1, 0]
// CHECK-NEXT: tile.store %v, %[[TURNED]]
tile.kernel @whole_view(%x: !array, %i: index, %v: f32) {
  %turned = tile.view %x[:, :] order [1, 0] : !array -> !window
  %same = tile.view %turned[:, :] : !window -> !window
  tile.store %v, %same[%i, %i] : f32, !window
}

// CHECK-LABEL: @rearrangements_that_cancel
// CHECK-NEXT: %[[T:.*]] = tile.load
// CHECK-NEXT: tile.store %[[T]]
tile.kernel @rearrangements_that_cancel(%x: !array, %i: index) {
  %t = tile.load %x[%i, %i] : !array -> !tile
  %a = tile.broadcast %t : !tile -> !tile
  %b = tile.transpose %a order [0, 1] : !tile -> !tile
  %c = tile.transpose %b order [1, 0] : !tile -> !tile
  %d = tile.transpose %c order [1, 0] : !tile -> !tile
  %e = tile.redistribute %d : !tile -> !tile
  tile.store %e, %x[%i, %i] : !tile, !array
}

// CHECK-LABEL: @rotations_that_do_not
// CHECK-COUNT-2: tile.transpose
tile.kernel @rotations_that_do_not(%x: memref<2x2x2xf32>, %i: index) {
  %t = tile.load %x[%i, %i, %i] : memref<2x2x2xf32> -> tensor<2x2x2xf32>
  %a = tile.transpose %t order [1, 2, 0] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  %b = tile.transpose %a order [1, 2, 0] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  tile.store %b, %x[%i, %i, %i] : tensor<2x2x2xf32>, memref<2x2x2xf32>
}

// CHECK-LABEL: @uniform
// CHECK-NEXT: %[[T:.*]] = arith.constant dense<3.000000e+00> : tensor<8x2xf32>
// CHECK-NEXT: tile.store %[[T]]
tile.kernel @uniform(%x: !array, %i: index) {
  %three = arith.constant 3.0 : f32
  %a = tile.broadcast %three : f32 -> tensor<2x8xf32>
  %b = tile.transpose %a order [1, 0] : tensor<2x8xf32> -> tensor<8x2xf32>
  tile.store %b, %x[%i, %i] : tensor<8x2xf32>, !array
}

!rows = tensor<4x4xf32, #tile.distribution<(4,4):(1,4), [4, 4]>>
!columns = tensor<4x4xf32, #tile.distribution<(4,4):(4,1), [4, 4]>>

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: %[[T:.*]] = tile.load
// CHECK-NEXT: tile.store %[[T]]
tile.kernel @there_and_back(%x: !array, %i: index) {
  %t = tile.load %x[%i, %i] : !array -> !rows
  %a = tile.redistribute %t : !rows -> !columns
  %b = tile.redistribute %a : !columns -> !rows
  tile.store %b, %x[%i, %i] : !rows, !array
}

// CHECK-LABEL: @a_pin_stays
// CHECK-COUNT-2: tile.redistribute
tile.kernel @a_pin_stays(%x: !array, %i: index) {
  %t = tile.load %x[%i, %i] : !array -> !tile
  %a = tile.redistribute %t : !tile -> !rows
  %b = tile.redistribute %a : !rows -> !tile
  tile.store %b, %x[%i, %i] : !tile, !array
}
