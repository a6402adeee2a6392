// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-split-addresses --canonicalize --cse | FileCheck %s

!buffer = memref<4096xi8, #tile.shared>

// Eight threads read rows of 128 bytes under swizzle(3,4,3), and then the same eight rows further on.
// CHECK-LABEL: @shares_a_base
// CHECK: %[[BASE:.*]] = arith.xori
// CHECK-NOT: arith.xori
// CHECK: tile.read %{{.*}}[%[[BASE]] : i32]
// CHECK-NEXT: %[[FURTHER:.*]] = arith.addi %[[BASE]], %c1024_i32
// CHECK-NEXT: tile.write %{{.*}}[%[[FURTHER]] : i32]
tile.kernel @shares_a_base() {
  %c3 = arith.constant 3 : i32
  %c112 = arith.constant 112 : i32
  %c128 = arith.constant 128 : i32
  %c1024 = arith.constant 1024 : i32
  %buffer = tile.alloc {offset = 0} : !buffer
  %thread = tile.thread_id of 8
  %near = arith.muli %thread, %c128 : i32
  %near_row = arith.shrui %near, %c3 : i32
  %near_flips = arith.andi %near_row, %c112 : i32
  %from = arith.xori %near, %near_flips : i32
  %bits = tile.read %buffer[%from : i32] : !buffer -> i32
  %far = arith.addi %near, %c1024 : i32
  %far_row = arith.shrui %far, %c3 : i32
  %far_flips = arith.andi %far_row, %c112 : i32
  %to = arith.xori %far, %far_flips : i32
  tile.write %bits, %buffer[%to : i32] : i32, !buffer
}

// CHECK-LABEL: @may_carry
// CHECK: %[[SUM:.*]] = arith.addi %unknown, %c16_i32
// CHECK: %[[TO:.*]] = arith.xori %[[SUM]], %c32_i32
// CHECK: tile.write %{{.*}}[%[[TO]] : i32]
tile.kernel @may_carry(%unknown: i32) {
  %c16 = arith.constant 16 : i32
  %c32 = arith.constant 32 : i32
  %buffer = tile.alloc {offset = 0} : !buffer
  %sum = arith.addi %unknown, %c16 : i32
  %to = arith.xori %sum, %c32 : i32
  tile.write %unknown, %buffer[%to : i32] : i32, !buffer
}

// Row 24 + t lies in page 1, at 8 + t.
// CHECK-LABEL: @divides_rows
// CHECK-NOT: {{divui|remui}}
// CHECK: %[[WITHIN:.*]] = arith.addi %{{.*}}, %c8_i32
// CHECK: tile.write %[[WITHIN]], %{{.*}}[%c1_i32 : i32]
tile.kernel @divides_rows() {
  %c16 = arith.constant 16 : i32
  %c24 = arith.constant 24 : i32
  %buffer = tile.alloc {offset = 0} : !buffer
  %thread = tile.thread_id of 8
  %row = arith.addi %thread, %c24 : i32
  %page = arith.divui %row, %c16 : i32
  %within = arith.remui %row, %c16 : i32
  tile.write %within, %buffer[%page : i32] : i32, !buffer
}
