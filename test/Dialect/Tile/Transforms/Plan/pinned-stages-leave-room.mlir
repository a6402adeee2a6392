// RUN: weft-compile %s --target sm_90a --variant fastest --report --no-ptxas | FileCheck %s

// The codes pass through shared memory. The pinned stages can't give way to that, so the epilogue's buffers do.
// CHECK: conversion: through shared memory
// CHECK: load w: by TMA, in 4 stages
!codes = memref<?x?xi4, strided<[?, 1], offset: ?>>
!sums = tensor<128x192xf32>
tile.kernel @widened(%x: !codes, %w: memref<?x?xf16>, %r: memref<?x?xf32>, %y: memref<?x?xf32>, %M: index, %K: index)
    attributes {tile.stages = 4} {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !sums
  scf.forall (%m) = (0) to (%M) step (128) {
    %sum = scf.for %k = %c0 to %K step %c64 iter_args(%acc = %zero) -> !sums {
      %q = tile.load %x[%m, %k] : !codes -> tensor<128x64xi4>
      %a = arith.sitofp %q : tensor<128x64xi4> to tensor<128x64xf16>
      %b = tile.load %w[%k, %c0] : memref<?x?xf16> -> tensor<64x192xf16>
      %next = tile.mma %a, %b, %acc : tensor<128x64xf16>, tensor<64x192xf16>, !sums
      scf.yield %next : !sums
    }
    %residual = tile.load %r[%m, %c0] : memref<?x?xf32> -> !sums
    %total = arith.addf %sum, %residual : !sums
    tile.store %total, %y[%m, %c0] : !sums, memref<?x?xf32>
  }
}
