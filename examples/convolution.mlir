// A 2-D convolution as a matrix product, with no copy of the input.
//
//   y[n, p, q, f] = sum over r, s, c of
//     x[n, p * stride + r - padding, q * stride + s - padding, c] * w[r, s, c, f]
//
// A row of the product is an output pixel, and a column is a filter. Each tap of
// the filter gathers the input pixels that it covers. Those outside the image
// read as zero, which is the padding. A pixel's channels are adjacent, so the
// gather can be as wide as a plain load.

!array = memref<?x?x?x?xf16>
!pixels = tensor<64x1xindex>

tile.kernel @convolution(%x: !array, %w: !array, %y: !array, %stride: index, %padding: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  %N = memref.dim %y, %c0 : !array
  %P = memref.dim %y, %c1 : !array
  %Q = memref.dim %y, %c2 : !array
  %F = memref.dim %y, %c3 : !array
  %R = memref.dim %w, %c0 : !array
  %S = memref.dim %w, %c1 : !array
  %C = memref.dim %w, %c2 : !array

  %images = memref.dim %x, %c0 : !array
  %channels = memref.dim %x, %c3 : !array
  %filters = memref.dim %w, %c3 : !array
  %same_n = arith.cmpi eq, %N, %images : index
  %same_c = arith.cmpi eq, %C, %channels : index
  %same_f = arith.cmpi eq, %F, %filters : index
  cf.assert %same_n, "y needs as many images as x"
  cf.assert %same_c, "w needs as many channels as x"
  cf.assert %same_f, "y needs a channel for each filter of w"

  %image_rows = arith.muli %N, %P : index
  %M = arith.muli %image_rows, %Q : index
  scf.forall (%m, %f) = (0, 0) to (%M, %F) step (64, 64) {
    // Pixels past the last have n >= N, so they read zeros and are never stored.
    %down = tile.iota along 0 : !pixels
    %first = tile.broadcast %m : index -> !pixels
    %all_p = tile.broadcast %P : index -> !pixels
    %all_q = tile.broadcast %Q : index -> !pixels
    %pixel = arith.addi %first, %down : !pixels
    %row = arith.divui %pixel, %all_q : !pixels
    %n = arith.divui %row, %all_p : !pixels
    %p = arith.remui %row, %all_p : !pixels
    %q = arith.remui %pixel, %all_q : !pixels
    %strides = tile.broadcast %stride : index -> !pixels
    %top = arith.muli %p, %strides : !pixels
    %left = arith.muli %q, %strides : !pixels

    %zero = arith.constant dense<0.0> : tensor<64x64xf32>
    %sum = scf.for %r = %c0 to %R step %c1 iter_args(%by_row = %zero) -> tensor<64x64xf32> {
      %dh = arith.subi %r, %padding : index
      %all_dh = tile.broadcast %dh : index -> !pixels
      %h = arith.addi %top, %all_dh : !pixels
      %taps = scf.for %s = %c0 to %S step %c1 iter_args(%by_tap = %by_row) -> tensor<64x64xf32> {
        %dv = arith.subi %s, %padding : index
        %all_dv = tile.broadcast %dv : index -> !pixels
        %v = arith.addi %left, %all_dv : !pixels
        %tap = scf.for %c = %c0 to %C step %c32 iter_args(%acc = %by_tap) -> tensor<64x64xf32> {
          %along = tile.iota along 0 : tensor<32xindex>
          %base = tile.broadcast %c : index -> tensor<32xindex>
          %depth = arith.addi %base, %along : tensor<32xindex>
          %a = tile.gather %x[%n, %h, %v, %depth]
            : !array[!pixels, !pixels, !pixels, tensor<32xindex>] -> tensor<64x32xf16>
          %b = tile.load %w[%r, %s, %c, %f] : !array -> tensor<32x64xf16>
          %next = tile.mma %a, %b, %acc : tensor<64x32xf16>, tensor<32x64xf16>, tensor<64x64xf32>
          scf.yield %next : tensor<64x64xf32>
        }
        scf.yield %tap : tensor<64x64xf32>
      }
      scf.yield %taps : tensor<64x64xf32>
    }

    %across = tile.iota along 0 : tensor<64xindex>
    %origin = tile.broadcast %f : index -> tensor<64xindex>
    %filter = arith.addi %origin, %across : tensor<64xindex>
    %result = arith.truncf %sum : tensor<64x64xf32> to tensor<64x64xf16>
    tile.scatter %result, %y[%n, %p, %q, %filter]
      : tensor<64x64xf16>, !array[!pixels, !pixels, !pixels, tensor<64xindex>]
  }
}
