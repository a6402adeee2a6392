// RUN: weft-opt %s --split-input-file --verify-diagnostics | weft-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @forms
// CHECK-SAME: memref<?x?xf16, #tile.interleave<rows_per_tile = 64, columns = 4>>
// CHECK-SAME: memref<8x?x?xi8, #tile.interleave<rows_per_tile = 16, columns = 2, bias = 128>>
// CHECK-SAME: memref<?x?xi4, #tile.interleave<rows_per_tile = 64, columns = 4, order = ((8,4,2),4):((4,1,32),64), bias = 8>>
tile.kernel @forms(
    %a: memref<?x?xf16, #tile.interleave<rows_per_tile = 64, columns = 4>>,
    %b: memref<8x?x?xi8, #tile.interleave<rows_per_tile = 16, columns = 2, bias = 128>>,
    %c: memref<?x?xi4, #tile.interleave<rows_per_tile = 64, columns = 4, order = ((8,4,2),4):((4,1,32),64), bias = 8>>) {}

// Equal packings are one attribute, however they are spelled.
// CHECK-LABEL: @defaults
// CHECK-SAME: #tile.interleave<rows_per_tile = 8, columns = 2>
tile.kernel @defaults(%w: memref<?x?xi8, #tile.interleave<rows_per_tile = 8, columns = 2, order = ((2,4),2):((1,2),8), bias = 0>>) {}

// -----

// expected-error @+1 {{expected 'rows_per_tile'}}
#packing = #tile.interleave<columns = 4, rows_per_tile = 64>

// -----

// expected-error @+1 {{elements, but this is 0 by 4}}
#packing = #tile.interleave<rows_per_tile = 0, columns = 4>

// -----

// expected-error @+1 {{needs two modes, of sizes 8 and 4}}
#packing = #tile.interleave<rows_per_tile = 8, columns = 4, order = (4,8):(8,1)>

// -----

// expected-error @+1 {{must give each offset from 0 to 31 once}}
#packing = #tile.interleave<rows_per_tile = 8, columns = 4, order = (8,4):(1,4)>

// -----

// expected-error @+1 {{the order must be a static layout}}
#packing = #tile.interleave<rows_per_tile = 8, columns = 4, order = (8,4):(1,?)>

// -----

// expected-error @+1 {{bias is not negative, but this is -8}}
#packing = #tile.interleave<rows_per_tile = 8, columns = 4, bias = -8>

// -----

// expected-error @+1 {{is K x N or E x K x N, but this has rank 1}}
!weight = memref<?xi8, #tile.interleave<rows_per_tile = 8, columns = 4>>

// -----

// expected-error @+1 {{its elements have 4, 8 or 16 bits, not 32}}
tile.kernel @f(%w: memref<?x?xf32, #tile.interleave<rows_per_tile = 8, columns = 4>>) {}

// -----

// expected-error @+1 {{has tiles of 24 bits, but they must be whole 32-bit words}}
tile.kernel @f(%w: memref<?x?xi4, #tile.interleave<rows_per_tile = 3, columns = 2>>) {}

// -----

// expected-error @+1 {{has a bias, which only integers may have}}
tile.kernel @f(%w: memref<?x?xf16, #tile.interleave<rows_per_tile = 8, columns = 4, bias = 1>>) {}

// -----

// expected-error @+1 {{has a bias of 16, which does not fit 4 bits}}
tile.kernel @f(%w: memref<?x?xi4, #tile.interleave<rows_per_tile = 8, columns = 4, bias = 16>>) {}

// -----

!weight = memref<?x?xi8, #tile.interleave<rows_per_tile = 8, columns = 4>>
tile.kernel @f(%w: !weight, %i: index, %v: i8) {
  // expected-error @+1 {{writes an interleaved argument}}
  tile.store %v, %w[%i, %i] : i8, !weight
}
