// RUN: weft-opt %s --tile-attach-target=target=sm_90a --tile-expand-arithmetic --split-input-file --verify-diagnostics

tile.kernel @unknown_function(%x: f32) {
  // expected-error @+1 {{'math.atan' op is not available on devices}}
  %y = math.atan %x : f32
}

// -----

tile.kernel @double(%x: f64) {
  %root = math.sqrt %x : f64
  // expected-error @+1 {{'math.exp' op is not available for f64; convert its operands to f32}}
  %y = math.exp %x : f64
}

// -----

tile.kernel @odd_width(%x: i32) {
  // expected-error @+1 {{'arith.extsi' op works on 'i128', but devices compute with i1, i4, i8,}}
  %y = arith.extsi %x : i32 to i128
}

// -----

tile.kernel @tiles() {
  // expected-error @+1 {{works on 'tensor<4xf32>', not on a thread's values; run --tile-distribute first}}
  %tile = arith.constant dense<1.0> : tensor<4xf32>
}
