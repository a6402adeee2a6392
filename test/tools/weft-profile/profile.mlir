// The compiler takes the target that the device describes.
// RUN: weft-profile --device vulkan | sed -n 's/^target /--target=/p' \
// RUN:   | xargs weft-compile %s -o %t.weft

// RUN: weft-profile %t.weft | FileCheck %s --check-prefix=ALL
// ALL: target {{.*}}+max_threads=
// ALL: kernel scale, variant 0 (
// ALL: kernel scale, variant 1 (

// RUN: weft-profile %t.weft --kernel=scale 1001 -0.5 | FileCheck %s
// CHECK: kernel scale, variant 1 (
// CHECK: median {{[0-9.]+}} ms over {{[0-9]+}} runs

// RUN: not weft-profile %t.weft 8 2> %t
// RUN: not weft-profile %t.weft 8x 1 2>> %t
// RUN: not weft-profile %t.weft 8x8 1 2>> %t
// RUN: not weft-profile %t.weft 8 half 2>> %t
// RUN: not weft-profile %t.weft --variant 9 2>> %t
// RUN: not weft-profile %s 2>> %t
// RUN: FileCheck %s --check-prefix=BAD < %t
// BAD: expected 2 arguments (x, by), but got 1
// BAD: argument 0 ('x') must be a shape such as 64x32, but is '8x'
// BAD: must have rank 1, but has rank 2
// BAD: argument 1 ('by') must be a number of type f32, but is 'half'
// BAD: there is no variant '9'
// BAD: not a Weft bundle

// RUN: llvm-readelf --needed-libs %build/bin/weft-profile | not grep -iE 'llvm|mlir'

tile.kernel @scale(%x: memref<?xf32>, %by: f32) {
  %c0 = arith.constant 0 : index
  %size = memref.dim %x, %c0 : memref<?xf32>
  scf.forall (%i) = (0) to (%size) step (256) {
    %t = tile.load %x[%i] : memref<?xf32> -> tensor<256xf32>
    %factor = tile.broadcast %by : f32 -> tensor<256xf32>
    %product = arith.mulf %t, %factor : tensor<256xf32>
    tile.store %product, %x[%i] : tensor<256xf32>, memref<?xf32>
  }
}
