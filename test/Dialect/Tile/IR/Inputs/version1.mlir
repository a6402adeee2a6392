// Every portable op and attribute. version1.mlirbc is this file, as written by
// `weft-opt --strip-debuginfo --emit-bytecode`.

!strided = memref<?x?xf32, strided<[?, ?], offset: ?>>
!blocked = memref<?x?xf16, #tile.layout<((8,?),(4,?)):((4,?),(1,32))>>
!packed = memref<?x?xi4, #tile.interleave<rows_per_tile = 64, columns = 4, order = ((8,4,2),4):((4,1,32),64), bias = 8>>
!window = memref<?x?xf32, #tile.window<2>>

tile.kernel @memory(%x: !strided, %y: !strided {tile.in_place = 0}, %b: !blocked, %w: !packed {tile.unsigned, tile.constant},
                    %counts: memref<?xi32>, %cube: memref<?x?x?xf32>, %i: index) {
  %lowest = arith.constant -1.0 : f32
  %v = tile.view %cube[%i, %i for %i, :] order [1, 0] : memref<?x?x?xf32> -> !window
  %t = tile.load %v[%i, %i] dilation [2, 1] clamped padding %lowest : !window -> tensor<4x8xf32>
  %h = tile.load %b[%i, %i] : !blocked -> tensor<8x8xf16>
  %q = tile.load %w[%i, %i] : !packed -> tensor<64x4xi4>
  tile.store %t, %y[%i, %i] : tensor<4x8xf32>, !strided
  %ids = tile.iota along 0 : tensor<8xi32>
  %g = tile.gather %x[%i, %ids] padding %lowest : !strided[index, tensor<8xi32>] -> tensor<8xf32>
  tile.scatter %g, %y[%ids, %i] : tensor<8xf32>, !strided[tensor<8xi32>, index]
  %old = tile.atomic maxs %ids, %counts[%ids] : tensor<8xi32>, memref<?xi32>[tensor<8xi32>] -> tensor<8xi32>
  tile.print "old", %i, %old : index, tensor<8xi32>
}

tile.kernel @compute(%x: memref<?x8xf32>, %i: index) {
  %t = tile.load %x[%i, %i] : memref<?x8xf32> -> tensor<8x8xf32>
  %turned = tile.transpose %t order [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  %row = tile.slice %t[%i, %i] : tensor<8x8xf32> -> tensor<8xf32>
  %rows = tile.broadcast %row : tensor<8xf32> -> tensor<8x8xf32>
  %set = tile.insert %row, %turned[%i, %i] : tensor<8xf32>, tensor<8x8xf32>
  %flat = tile.reshape %set : tensor<8x8xf32> -> tensor<64xf32>
  %joined = tile.concat %flat, %row along 0 : tensor<64xf32>, tensor<8xf32> -> tensor<72xf32>
  %bytes = tile.saturate %rows : tensor<8x8xf32> -> unsigned tensor<8x8xi8>
  %signed = tile.saturate unsigned %bytes : tensor<8x8xi8> -> tensor<8x8xi32>
  %f = tile.fma unsigned %bytes, unsigned %bytes, unsigned %bytes : tensor<8x8xi8>, tensor<8x8xi8>, tensor<8x8xi8> -> tensor<8x8xf32>
  %exact = tile.mma unsigned %bytes, unsigned %bytes, %signed : tensor<8x8xi8>, tensor<8x8xi8>, tensor<8x8xi32>
  %rough = tile.mma %t, %f, %t {tf32} : tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>
  %sums = tile.reduce %rough along 1 : tensor<8x8xf32> -> tensor<8x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  %running = tile.scan reverse %exact along 0 : tensor<8x8xi32> {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    tile.yield %sum : i32
  }
}

tile.program @program(%rows: index) {
  %t = tile.temporary(%rows) : memref<?x2x4xf32>
  %m = tile.alias %t(%rows) : memref<?x2x4xf32> -> memref<?x8xf32>
  tile.launch @compute(%m, %rows) : memref<?x8xf32>, index
}
