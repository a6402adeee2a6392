// A kernel that pins a shared buffer compiles, and the CPU reference runs it.
// RUN: weft-compile %s --target sm_80 --variant 0 --report -o %t.weft | FileCheck %s
// RUN: weft-run %t.weft --device cpu --check random:20x20 | FileCheck %s --check-prefix=CPU

// CHECK: buffer: {{[0-9]+}} bytes at 0, (16,16):(17,1) with no swizzle
// CPU: elements match the CPU reference

!array = memref<?x?xf32>
!padded = memref<16x16xf32, #tile.layout<(16,16):(17,1)>, #tile.shared>
!tile = tensor<16x16xf32>

tile.kernel @shift(%x: !array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %buffer = tile.alloc : !padded
  %t = tile.load %x[%c0, %c0] : !array -> !tile
  tile.store %t, %buffer[%c0, %c0] : !tile, !padded
  %u = tile.load %buffer[%c1, %c0] : !padded -> !tile
  tile.store %u, %x[%c0, %c0] : !tile, !array
}
