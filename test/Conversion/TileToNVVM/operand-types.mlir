// RUN: weft-opt %s --tile-to-nvvm=target=sm_90a | FileCheck %s

// CHECK-LABEL: llvm.func @weft_int8
// CHECK: wgmma.mma_async.sync.aligned.m64n16k32.s32.s8.s8
tile.kernel @int8(%x: memref<64x32xi8>, %w: memref<32x16xi8, strided<[1, 32]>>, %y: memref<64x16xi32>) {
  %c0 = arith.constant 0 : index
  %a = tile.load %x[%c0, %c0] : memref<64x32xi8> -> tensor<64x32xi8>
  %b = tile.load %w[%c0, %c0] : memref<32x16xi8, strided<[1, 32]>> -> tensor<32x16xi8>
  %c = arith.constant dense<0> : tensor<64x16xi32>
  %d = tile.mma %a, %b, %c : tensor<64x32xi8>, tensor<32x16xi8>, tensor<64x16xi32>
  tile.store %d, %y[%c0, %c0] : tensor<64x16xi32>, memref<64x16xi32>
}

// CHECK-LABEL: llvm.func @weft_fp8
// CHECK: wgmma.mma_async.sync.aligned.m64n8k32.f32.e5m2.e5m2
tile.kernel @fp8(%x: memref<64x32xf8E5M2>, %w: memref<32x8xf8E5M2, strided<[1, 32]>>, %y: memref<64x8xf32>) {
  %c0 = arith.constant 0 : index
  %a = tile.load %x[%c0, %c0] : memref<64x32xf8E5M2> -> tensor<64x32xf8E5M2>
  %b = tile.load %w[%c0, %c0] : memref<32x8xf8E5M2, strided<[1, 32]>> -> tensor<32x8xf8E5M2>
  %c = arith.constant dense<0.0> : tensor<64x8xf32>
  %d = tile.mma %a, %b, %c : tensor<64x32xf8E5M2>, tensor<32x8xf8E5M2>, tensor<64x8xf32>
  tile.store %d, %y[%c0, %c0] : tensor<64x8xf32>, memref<64x8xf32>
}

// The instruction would truncate its operands, so each of a thread's six is rounded first.
// CHECK-LABEL: llvm.func @weft_tf32
// CHECK-COUNT-6: nvvm.convert.float.to.tf32
// CHECK: nvvm.mma.sync {{.*}}mma_type<tf32>{{.*}}shape<m = 16, n = 8, k = 8>
tile.kernel @tf32(%x: memref<16x8xf32>, %y: memref<16x8xf32>) {
  %c0 = arith.constant 0 : index
  %a = tile.load %x[%c0, %c0] : memref<16x8xf32> -> tensor<16x8xf32>
  %b = tile.load %x[%c0, %c0] : memref<16x8xf32> -> tensor<8x8xf32>
  %d = tile.mma %a, %b, %a {tf32} : tensor<16x8xf32>, tensor<8x8xf32>, tensor<16x8xf32>
  tile.store %d, %y[%c0, %c0] : tensor<16x8xf32>, memref<16x8xf32>
}

// One instruction masks two codes and gives them an exponent: 0x6a is the table of (a & b) ^ c.
// CHECK-LABEL: llvm.func @weft_codes
// CHECK: lop3.b32 $0, $1, $2, $3, 0x6a;
// CHECK-NOT: llvm.sitofp
tile.kernel @codes(%x: memref<256xi8>, %y: memref<256xf16>) {
  %c0 = arith.constant 0 : index
  %codes = tile.load %x[%c0] : memref<256xi8> -> tensor<256xi8>
  %floats = arith.sitofp %codes : tensor<256xi8> to tensor<256xf16>
  tile.store %floats, %y[%c0] : tensor<256xf16>, memref<256xf16>
}
