// RUN: weft-opt %s --tile-attach-target=target=sm_90a --convert-linalg-to-tile --split-input-file | FileCheck %s

// A pad with zeros is a load that starts before the array.
// CHECK-LABEL: tile.kernel @pad
// CHECK: tile.load %arg0
// CHECK-NOT: arith.select
// CHECK: tile.store
func.func @pad(%x: tensor<100xf32>) -> tensor<103xf32> {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<100xf32> to tensor<103xf32>
  return %y : tensor<103xf32>
}

// -----

// A constant is an array of the program, and an epsilon is rounded at once.
// CHECK-LABEL: tile.kernel @constants_0
// CHECK-NOT: f64
// CHECK: tile.program @constants
// CHECK: %[[DATA:.*]] = tile.data dense<[1.000000e+00, 2.000000e+00, 4.000000e+00]>
// CHECK: tile.launch @constants_0({{.*}}%[[DATA]]
func.func @constants(%x: tensor<3xf32>) -> tensor<3xf32> {
  %w = arith.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %wide = arith.constant 1.0e-5 : f64
  %epsilon = arith.truncf %wide : f64 to f32
  %all = tensor.splat %epsilon : tensor<3xf32>
  %y = arith.mulf %x, %w : tensor<3xf32>
  %z = arith.addf %y, %all : tensor<3xf32>
  return %z : tensor<3xf32>
}

// -----

// The iterations of a loop share a kernel, but for those that meet the caller's arrays.
// CHECK-LABEL: tile.program @layers
// CHECK: tile.launch @layers_0
// CHECK-COUNT-4: tile.launch @layers_1
// CHECK-NEXT: tile.launch @layers_2
func.func @layers(%x: tensor<64x64xf16>, %w: tensor<64x64xf16>) -> tensor<64x64xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zeros = arith.constant dense<0.0> : tensor<64x64xf16>
  %y = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %x) -> tensor<64x64xf16> {
    %u = linalg.matmul ins(%t, %w : tensor<64x64xf16>, tensor<64x64xf16>) outs(%zeros : tensor<64x64xf16>) -> tensor<64x64xf16>
    scf.yield %u : tensor<64x64xf16>
  }
  return %y : tensor<64x64xf16>
}

// -----

// The softmax runs in the second product's loop, with its scores and probabilities in tiles.
// CHECK-LABEL: tile.kernel @attention
// CHECK: scf.for
// CHECK: tile.mma {{.*}} tensor<128x64xf16>, tensor<64x128xf16>, tensor<128x128xf32>
// CHECK: arith.maximumf
// CHECK: math.exp2
// CHECK: tile.mma {{.*}} tensor<128x128xf16>, tensor<128x64xf16>, tensor<128x64xf32>
// CHECK: scf.yield
// CHECK: arith.divf
// CHECK-NOT: tile.program
func.func @attention(%q: tensor<512x64xf16>, %k: tensor<64x512xf16>, %v: tensor<512x64xf16>) -> tensor<512x64xf32> {
  %square = arith.constant dense<0.0> : tensor<512x512xf32>
  %tall = arith.constant dense<0.0> : tensor<512x64xf32>
  %s = linalg.matmul ins(%q, %k : tensor<512x64xf16>, tensor<64x512xf16>) outs(%square : tensor<512x512xf32>) -> tensor<512x512xf32>
  %p = linalg.softmax dimension(1) ins(%s : tensor<512x512xf32>) outs(%square : tensor<512x512xf32>) -> tensor<512x512xf32>
  %o = linalg.matmul ins(%p, %v : tensor<512x512xf32>, tensor<512x64xf16>) outs(%tall : tensor<512x64xf32>) -> tensor<512x64xf32>
  return %o : tensor<512x64xf32>
}

// -----

// A causal mask ends the loops at the diagonal, and the softmax's maximum is the running one.
// CHECK-LABEL: tile.kernel @causal
// CHECK: arith.minsi
// CHECK: scf.for {{.*}} step
// CHECK-NOT: arith.select
// CHECK-NOT: arith.maxnumf
// CHECK: scf.for
// CHECK: arith.select
#same = affine_map<(i, j) -> (i, j)>
func.func @causal(%q: tensor<512x64xf16>, %k: tensor<64x512xf16>, %v: tensor<512x64xf16>) -> tensor<512x64xf32> {
  %square = arith.constant dense<0.0> : tensor<512x512xf32>
  %tall = arith.constant dense<0.0> : tensor<512x64xf32>
  %hidden = arith.constant 0xFF800000 : f32
  %s = linalg.matmul ins(%q, %k : tensor<512x64xf16>, tensor<64x512xf16>) outs(%square : tensor<512x512xf32>) -> tensor<512x512xf32>
  %m = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%s : tensor<512x512xf32>) outs(%square : tensor<512x512xf32>) {
  ^bb0(%score: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi sle, %j, %i : index
    %r = arith.select %seen, %score, %hidden : f32
    linalg.yield %r : f32
  } -> tensor<512x512xf32>
  %p = linalg.softmax dimension(1) ins(%m : tensor<512x512xf32>) outs(%square : tensor<512x512xf32>) -> tensor<512x512xf32>
  %o = linalg.matmul ins(%p, %v : tensor<512x512xf32>, tensor<512x64xf16>) outs(%tall : tensor<512x64xf32>) -> tensor<512x64xf32>
  return %o : tensor<512x64xf32>
}

// -----

// The product keeps its bytes, and the zero point meets the sums of the other operand.
// CHECK-LABEL: tile.kernel @zero_point_0
// CHECK: tile.reduce
// CHECK-LABEL: tile.kernel @zero_point_1
// CHECK: tile.mma {{.*}}xi8>, tensor<{{.*}}xi8>, tensor<{{.*}}xi32>
func.func @zero_point(%a: tensor<256x256xi8>, %b: tensor<256x256xi8>, %c: tensor<256x256xi32>) -> tensor<256x256xi32> {
  %three = arith.constant 3 : i32
  %zero = arith.constant 0 : i32
  %r = linalg.quantized_matmul ins(%a, %b, %three, %zero : tensor<256x256xi8>, tensor<256x256xi8>, i32, i32)
      outs(%c : tensor<256x256xi32>) -> tensor<256x256xi32>
  return %r : tensor<256x256xi32>
}

// -----

// CHECK-LABEL: tile.kernel @scan
// CHECK: tile.scan
func.func @scan(%x: tensor<1000xf32>, %start: tensor<f32>) -> tensor<1000xf32> {
  %r:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<1000xf32>) outs(%x, %start : tensor<1000xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tm_tensor.yield %sum : f32
  } -> tensor<1000xf32>, tensor<f32>
  return %r#0 : tensor<1000xf32>
}

// -----

// CHECK-LABEL: tile.kernel @histogram_0
// CHECK: cf.assert {{.*}}an index of a scatter is outside its tensor
// CHECK: tile.atomic{{.*}}addi
func.func @histogram(%bins: tensor<10xi32>, %at: tensor<99x1xi32>, %counts: tensor<99xi32>) -> tensor<10xi32> {
  %r = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
      ins(%counts, %at : tensor<99xi32>, tensor<99x1xi32>) outs(%bins : tensor<10xi32>) {
  ^bb0(%new: i32, %old: i32):
    %sum = arith.addi %new, %old : i32
    tm_tensor.yield %sum : i32
  } -> tensor<10xi32>
  return %r : tensor<10xi32>
}

// -----

// Only positions move, and the keys are gathered at the end.
// CHECK-LABEL: tile.kernel @sort_0
// CHECK: arith.cmpf ole
// CHECK-LABEL: tile.kernel @sort_1
// CHECK: tile.scatter
// CHECK-LABEL: tile.kernel @sort_2
// CHECK: tile.gather %arg0
func.func @sort(%x: tensor<50xf32>) -> tensor<50xf32> {
  %r = iree_linalg_ext.sort dimension(0) outs(%x : tensor<50xf32>) {
  ^bb0(%a: f32, %b: f32):
    %first = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %first : i1
  } -> tensor<50xf32>
  return %r : tensor<50xf32>
}
