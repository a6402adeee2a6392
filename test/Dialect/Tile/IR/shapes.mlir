// RUN: weft-opt %s | weft-opt | FileCheck %s
// RUN: weft-opt %s --mlir-print-op-generic | weft-opt | FileCheck %s
// RUN: weft-opt %s --emit-bytecode | weft-opt | FileCheck %s

// CHECK-LABEL: tile.kernel @shapes
// CHECK: %[[T:.*]] = tile.iota along 1 : tensor<3x5xindex>
// CHECK: tile.reshape %[[T]] : tensor<3x5xindex> -> tensor<15xindex>
// CHECK: %[[ROW:.*]] = tile.slice %[[T]][%i, %i] : tensor<3x5xindex> -> tensor<5xindex>
// CHECK: %[[ONE:.*]] = tile.slice %[[T]][%i, %i] : tensor<3x5xindex> -> index
// CHECK: tile.insert %[[ROW]], %[[T]][%i, %i] : tensor<5xindex>, tensor<3x5xindex>
// CHECK: tile.insert %[[ONE]], %[[ROW]][%i] : index, tensor<5xindex>
// CHECK: tile.concat %[[T]], %[[T]] along 1 : tensor<3x5xindex>, tensor<3x5xindex> -> tensor<3x10xindex>
tile.kernel @shapes(%i: index) {
  %t = tile.iota along 1 : tensor<3x5xindex>
  %flat = tile.reshape %t : tensor<3x5xindex> -> tensor<15xindex>
  %row = tile.slice %t[%i, %i] : tensor<3x5xindex> -> tensor<5xindex>
  %one = tile.slice %t[%i, %i] : tensor<3x5xindex> -> index
  %u = tile.insert %row, %t[%i, %i] : tensor<5xindex>, tensor<3x5xindex>
  %v = tile.insert %one, %row[%i] : index, tensor<5xindex>
  %wide = tile.concat %t, %t along 1 : tensor<3x5xindex>, tensor<3x5xindex> -> tensor<3x10xindex>
}

// CHECK-LABEL: tile.kernel @combinations
// CHECK: %{{.*}}:2 = tile.reduce %{{.*}}, %{{.*}} along 0 : tensor<5xf32>, tensor<5xi32> -> f32, tensor<1xi32> {
// CHECK-NEXT: ^bb0(%[[A:.*]]: f32, %{{.*}}: i32, %{{.*}}: f32, %[[J:.*]]: i32):
// CHECK-NEXT: tile.yield %[[A]], %[[J]] : f32, i32
// CHECK: tile.scan reverse %{{.*}} along 0 : tensor<5xi32> {
tile.kernel @combinations() {
  %t = arith.constant dense<1.0> : tensor<5xf32>
  %n = tile.iota along 0 : tensor<5xi32>
  %r:2 = tile.reduce %t, %n along 0 : tensor<5xf32>, tensor<5xi32> -> f32, tensor<1xi32> {
  ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
    tile.yield %a, %j : f32, i32
  }
  %s = tile.scan reverse %n along 0 : tensor<5xi32> {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    tile.yield %sum : i32
  }
}
