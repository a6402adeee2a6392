// RUN: weft-opt %s --split-input-file --verify-diagnostics

tile.kernel @ranks() {
  %a = arith.constant dense<0.0> : tensor<2x4x4xf32>
  %b = arith.constant dense<0.0> : tensor<4x4xf32>
  %c = arith.constant dense<0.0> : tensor<2x4x4xf32>
  // expected-error @+1 {{takes three tiles of rank 2, or three of rank 3, but has ranks 3, 2 and 3}}
  %d = tile.mma %a, %b, %c : tensor<2x4x4xf32>, tensor<4x4xf32>, tensor<2x4x4xf32>
}

// -----

tile.kernel @batches() {
  %a = arith.constant dense<0.0> : tensor<2x4x4xf32>
  %b = arith.constant dense<0.0> : tensor<3x4x4xf32>
  %c = arith.constant dense<0.0> : tensor<2x4x4xf32>
  // expected-error @+1 {{has batches of 2, 3 and 2, which must be equal}}
  %d = tile.mma %a, %b, %c : tensor<2x4x4xf32>, tensor<3x4x4xf32>, tensor<2x4x4xf32>
}

// -----

tile.kernel @narrow_sum() {
  %a = arith.constant dense<0.0> : tensor<4x4xf8E5M2>
  %b = arith.constant dense<0.0> : tensor<4x4xf8E5M2>
  %c = arith.constant dense<0.0> : tensor<4x4xf8E5M2>
  // expected-error @+1 {{accumulates in 'f8E5M2'; use at least 16 bits}}
  %d = tile.mma %a, %b, %c : tensor<4x4xf8E5M2>, tensor<4x4xf8E5M2>, tensor<4x4xf8E5M2>
}

// -----

tile.kernel @other_half() {
  %a = arith.constant dense<0.0> : tensor<4x4xf16>
  %b = arith.constant dense<0.0> : tensor<4x4xbf16>
  %c = arith.constant dense<0.0> : tensor<4x4xf16>
  // expected-error @+1 {{accumulates in 'f16', which can't hold the 'bf16' of b}}
  %d = tile.mma %a, %b, %c : tensor<4x4xf16>, tensor<4x4xbf16>, tensor<4x4xf16>
}

// -----

tile.kernel @tf32() {
  %a = arith.constant dense<0.0> : tensor<4x4xf16>
  %b = arith.constant dense<0.0> : tensor<4x4xf16>
  %c = arith.constant dense<0.0> : tensor<4x4xf32>
  // expected-error @+1 {{takes 'tf32' only on three tiles of f32}}
  %d = tile.mma %a, %b, %c {tf32} : tensor<4x4xf16>, tensor<4x4xf16>, tensor<4x4xf32>
}

// -----

tile.kernel @unsigned_float() {
  %a = arith.constant dense<0.0> : tensor<4x4xf8E4M3FN>
  %b = arith.constant dense<0> : tensor<4x4xi4>
  %c = arith.constant dense<0.0> : tensor<4x4xf32>
  // expected-error @+1 {{marks a unsigned, but it holds 'f8E4M3FN'}}
  %d = tile.mma unsigned %a, %b, %c : tensor<4x4xf8E4M3FN>, tensor<4x4xi4>, tensor<4x4xf32>
}

// -----

tile.kernel @fma_of_flags(%x: i1) {
  // expected-error @+1 {{does not compute with 'i1'; cast it to a wider integer or a float}}
  %d = tile.fma %x, %x, %x : i1, i1, i1 -> i32
}

// -----

tile.kernel @fma_into_nibbles(%x: f8E5M2, %n: i4) {
  // expected-error @+1 {{sums in 'i4', but b holds 'f8E5M2'}}
  %d = tile.fma unsigned %n, %x, %n : i4, f8E5M2, i4
}

// -----

tile.kernel @saturate_to_flag(%x: f32) {
  // expected-error @+1 {{does not convert 'i1'; cast it to a wider integer}}
  %d = tile.saturate %x : f32 -> i1
}

// -----

tile.kernel @saturate_index(%x: index) {
  // expected-error @+1 {{does not convert 'index'}}
  %d = tile.saturate %x : index -> i8
}

// -----

tile.kernel @saturate_unsigned_float(%x: i32) {
  // expected-error @+1 {{marks 'f16' unsigned}}
  %d = tile.saturate %x : i32 -> unsigned f16
}

// -----

tile.kernel @saturate_shapes() {
  %t = arith.constant dense<0> : tensor<4xi32>
  // expected-error @+1 {{all non-scalar operands/results must have the same shape}}
  %d = tile.saturate %t : tensor<4xi32> -> tensor<2xi8>
}
