// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-pipeline | FileCheck %s

!array = memref<?xf32>
!buffer = memref<128xf32, #tile.shared>
!tile = tensor<128xf32>

// Groups are committed even for trips that don't exist, so the waits count right.
// CHECK-LABEL: @stages
// CHECK: %[[BUFFER:.*]] = tile.alloc {staged} : memref<4x128xf32
// CHECK-COUNT-3: {{^    }}tile.copy_commit
// CHECK: scf.for {{.*}} iter_args(%[[STAGE:[a-z0-9]+]] =
// CHECK-NEXT: tile.copy_wait 2
// CHECK-NEXT: tile.barrier
// CHECK: %[[EXISTS:.*]] = arith.cmpi slt, %{{.*}}, %n
// CHECK: scf.if %[[EXISTS]]
// CHECK: tile.copy async %x
// CHECK-NEXT: }
// CHECK-NEXT: tile.copy_commit
// CHECK: %[[VIEW:.*]] = tile.view %[[BUFFER]][%[[STAGE]], :]
// CHECK: tile.load %[[VIEW]]
tile.kernel @stages(%x: !array, %y: !array, %first: index, %n: index, %step: index) {
  scf.for %i = %first to %n step %step {
    %buffer = tile.alloc : !buffer
    tile.copy %x[%i], %buffer : !array, !buffer
    %t = tile.load %buffer[%first] : !buffer -> !tile
    tile.store %t, %y[%i] : !tile, !array
  }
}

!large = memref<16384xf32, #tile.shared>

// CHECK-LABEL: @as_many_as_fit
// CHECK: tile.alloc {staged} : memref<2x16384xf32
// CHECK: tile.copy_wait 0
tile.kernel @as_many_as_fit(%x: !array, %first: index, %n: index, %step: index) {
  scf.for %i = %first to %n step %step {
    %buffer = tile.alloc : !large
    tile.copy %x[%i], %buffer : !array, !large
    %t = tile.load %buffer[%first] : !large -> !tile
  }
}

// CHECK-LABEL: @stores_what_it_later_loads
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.alloc :
// CHECK-NEXT: tile.copy async
// CHECK-NEXT: tile.copy_commit
// CHECK-NEXT: tile.copy_wait 0
tile.kernel @stores_what_it_later_loads(%x: !array, %first: index, %n: index, %step: index) {
  scf.for %i = %first to %n step %step {
    %buffer = tile.alloc : !buffer
    tile.copy %x[%i], %buffer : !array, !buffer
    %t = tile.load %buffer[%first] : !buffer -> !tile
    tile.store %t, %x[%n] : !tile, !array
  }
}

// CHECK-LABEL: @address_from_memory
// CHECK-NOT: staged
// CHECK: tile.copy_wait 0
tile.kernel @address_from_memory(%x: !array, %rows: memref<?xi32>, %first: index, %n: index, %step: index) {
  scf.for %i = %first to %n step %step {
    %row = tile.load %rows[%i] : memref<?xi32> -> i32
    %at = arith.index_cast %row : i32 to index
    %buffer = tile.alloc : !buffer
    tile.copy %x[%at], %buffer : !array, !buffer
    %t = tile.load %buffer[%first] : !buffer -> !tile
  }
}
