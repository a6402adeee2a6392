// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-simplify-masks --cse | FileCheck %s

// CHECK-LABEL: @band
// CHECK: %[[COLUMN:.*]] = tile.thread_id
// CHECK: arith.maxsi %limit, %c-1073741824_i32
// CHECK: %[[NEAR:.*]] = arith.minsi
// CHECK: %[[LEFT:.*]] = arith.subi %[[NEAR]], %[[COLUMN]]
// CHECK: tile.barrier
// CHECK-NEXT: arith.cmpi slt, %c0_i32, %[[LEFT]]
// CHECK-NEXT: arith.select
// CHECK-NEXT: arith.cmpi slt, %c1_i32, %[[LEFT]]
// CHECK-NEXT: arith.select
// CHECK-NEXT: arith.cmpi sgt, %[[LEFT]], %c8_i32
// CHECK-NEXT: arith.select
// CHECK-NEXT: arith.cmpi slt, %c-9_i32, %[[LEFT]]
// CHECK-NEXT: arith.select
// A sum that may wrap stays as it is.
// CHECK-NEXT: %[[WIDE:.*]] = arith.addi %other, %c8_i32
// CHECK-NEXT: arith.cmpi slt, %[[WIDE]], %limit
tile.kernel @band(%out: memref<?xi32>, %i: index, %limit: i32, %other: i32, %x: i32, %y: i32) {
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %c9 = arith.constant 9 : i32
  %p0 = tile.thread_id of 128
  %p1 = arith.addi %p0, %c1 : i32
  %p2 = arith.addi %p0, %c8 : i32
  %p3 = arith.subi %p0, %c9 : i32
  %m0 = arith.cmpi slt, %p0, %limit : i32
  %m1 = arith.cmpi slt, %p1, %limit : i32
  %m2 = arith.cmpi sgt, %limit, %p2 : i32
  %m3 = arith.cmpi slt, %p3, %limit : i32
  tile.barrier
  %s0 = arith.select %m0, %x, %y : i32
  %s1 = arith.select %m1, %x, %s0 : i32
  %s2 = arith.select %m2, %y, %s1 : i32
  %s3 = arith.select %m3, %x, %s2 : i32
  %wide = arith.addi %other, %c8 : i32
  %m4 = arith.cmpi slt, %wide, %limit : i32
  %s4 = arith.select %m4, %y, %s3 : i32
  tile.write %s4, %out[%i : index] : i32, memref<?xi32>
}
