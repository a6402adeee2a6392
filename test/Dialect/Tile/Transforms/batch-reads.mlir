// RUN: weft-opt %s --tile-batch-reads | FileCheck %s

!array = memref<?xi32>

// CHECK-LABEL: @past_a_branch
// CHECK-NEXT: tile.read %x
// CHECK-NEXT: arith.addi
// CHECK-NEXT: tile.read %y
// CHECK-NEXT: %[[FIXED:.*]] = scf.if
// A read that needs the branch's result stays, and so does one after a write.
// CHECK: arith.index_cast %[[FIXED]]
// CHECK-NEXT: tile.read %y
// CHECK-NEXT: scf.if
// CHECK-NEXT: tile.write
// CHECK-NEXT: }
// CHECK-NEXT: tile.read %x
tile.kernel @past_a_branch(%x: !array, %y: !array, %i: index, %odd: i1) {
  %a = tile.read %x[%i : index] : !array -> i32
  %fixed = scf.if %odd -> i32 {
    %other = tile.read %x[%i : index] : !array -> i32
    scf.yield %other : i32
  } else {
    scf.yield %a : i32
  }
  %j = arith.addi %i, %i : index
  %b = tile.read %y[%j : index] : !array -> i32
  %k = arith.index_cast %fixed : i32 to index
  %c = tile.read %y[%k : index] : !array -> i32
  scf.if %odd {
    tile.write %c, %x[%i : index] : i32, !array
  }
  %d = tile.read %x[%i : index] : !array -> i32
}

// CHECK-LABEL: @past_a_barrier
// CHECK-NEXT: tile.read %x
// CHECK-NEXT: tile.read %y
// CHECK-NEXT: tile.barrier
// This barrier shows the write to the read.
// CHECK: tile.read %y
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.read %x
tile.kernel @past_a_barrier(%x: !array, %y: !array, %i: index) {
  %a = tile.read %x[%i : index] : !array -> i32
  tile.barrier
  %b = tile.read %y[%i : index] : !array -> i32
  tile.write %b, %x[%i : index] : i32, !array
  %c = tile.read %y[%i : index] : !array -> i32
  tile.barrier
  %d = tile.read %x[%i : index] : !array -> i32
}
