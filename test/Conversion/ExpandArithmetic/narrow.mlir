// RUN: weft-opt %s --tile-attach-target=target=sm_80 --tile-expand-arithmetic | FileCheck %s --check-prefixes=CHECK,AMPERE --implicit-check-not=f8E --implicit-check-not=i4
// RUN: weft-opt %s --tile-attach-target=target=sm_90a --tile-expand-arithmetic | FileCheck %s --check-prefixes=CHECK,HOPPER --implicit-check-not=f8E --implicit-check-not=i4
// RUN: weft-opt %s --tile-attach-target=target=vulkan --tile-expand-arithmetic | FileCheck %s --check-prefixes=CHECK,VULKAN --implicit-check-not=f8E --implicit-check-not=i4

// Taking a nibble from a word costs only its extension.
// CHECK-LABEL: @nibble
// CHECK:       %[[UP:.*]] = arith.shli %word, %c28_i32
// CHECK-NEXT:  %[[WIDE:.*]] = arith.shrsi %[[UP]], %c28_i32
// CHECK-NEXT:  arith.sitofp %[[WIDE]] : i32 to f32
tile.kernel @nibble(%out: memref<?xf32>, %i: index, %word: i32) {
  %code = arith.trunci %word : i32 to i4
  %y = arith.sitofp %code : i4 to f32
  %bits = arith.bitcast %y : f32 to i32
  tile.write %bits, %out[%i : index] : i32, memref<?xf32>
}

// CHECK-LABEL: @carried
// CHECK-SAME:  %n: i8, %x: i8
// CHECK:       scf.for {{.*}} -> (i32, i8)
tile.kernel @carried(%out: memref<?xi8>, %i: index, %n: i4, %x: f8E5M2) {
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %k = %c1 to %i step %c1 iter_args(%m = %n, %y = %x) -> (i4, f8E5M2) {
    %square = arith.muli %m, %m : i4
    %next = arith.sitofp %m : i4 to f8E5M2
    scf.yield %square, %next : i4, f8E5M2
  }
  %bits = arith.bitcast %r#1 : f8E5M2 to i8
  tile.write %bits, %out[%i : index] : i8, memref<?xi8>
}

// CHECK-LABEL: @pairs
// AMPERE:      arith.mulf {{.*}} : vector<2xf16>
// HOPPER:      llvm.inline_asm "cvt.rn.f16x2.e4m3x2 $0, $1;"
// HOPPER-NOT:  llvm.inline_asm
// HOPPER:      llvm.inline_asm "cvt.rn.satfinite.e5m2x2.f32 $0, $1, $2;"
// HOPPER-NOT:  llvm.inline_asm
// VULKAN-NOT:  f16
// CHECK:       tile.write
tile.kernel @pairs(%out: memref<?xi16>, %i: index, %x: f8E4M3FN, %y: f8E4M3FN) {
  %pair = vector.from_elements %x, %y : vector<2xf8E4M3FN>
  %wide = arith.extf %pair : vector<2xf8E4M3FN> to vector<2xf32>
  %other = tile.saturate %wide : vector<2xf32> -> vector<2xf8E5M2>
  %halves = vector.bitcast %other : vector<2xf8E5M2> to vector<1xi16>
  %bits = vector.extract %halves[0] : i16 from vector<1xi16>
  tile.write %bits, %out[%i : index] : i16, memref<?xi16>
}
