// RUN: weft-opt %s --split-input-file --verify-diagnostics

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{can't put 15 elements in a shape of 16}}
  %u = tile.reshape %t : tensor<3x5xi32> -> tensor<4x4xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{has 1 indices for a tile of rank 2}}
  %u = tile.slice %t[%i] : tensor<3x5xi32> -> tensor<5xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{has a tile of rank 3 in a tile of rank 2}}
  %u = tile.slice %t[%i, %i] : tensor<3x5xi32> -> tensor<1x1x5xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{has a tile of 'index' in a tile of 'i32'}}
  %u = tile.insert %i, %t[%i, %i] : index, tensor<3x5xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{can't join 'tensor<3x5xi32>' into 'tensor<6x4xi32>' along dimension 0}}
  %u = tile.concat %t, %t along 0 : tensor<3x5xi32>, tensor<3x5xi32> -> tensor<6x4xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{joins parts that span 10 along dimension 1, but its result spans 11}}
  %u = tile.concat %t, %t along 1 : tensor<3x5xi32>, tensor<3x5xi32> -> tensor<3x11xi32>
}

// -----

tile.kernel @f(%i: index) {
  // expected-error @+1 {{counts in integers or 'index', not 'f32'}}
  %u = tile.iota along 0 : tensor<3xf32>
}

// -----

tile.kernel @f(%i: index) {
  // expected-error @+1 {{works along dimension -1, but the tile has rank 1}}
  %u = tile.iota along -1 : tensor<3xi32>
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{gives 'tensor<3x1xi32>' or 'tensor<3xi32>', not 'tensor<5xi32>'}}
  %u = tile.reduce %t along 1 : tensor<3x5xi32> -> tensor<5xi32> {
  ^bb0(%a: i32, %b: i32):
    tile.yield %a : i32
  }
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{works along dimension 2, but the tile has rank 2}}
  %u = tile.scan %t along 2 : tensor<3x5xi32> {
  ^bb0(%a: i32, %b: i32):
    tile.yield %a : i32
  }
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{needs a combiner that takes ('i32') twice}}
  %u = tile.scan %t along 0 : tensor<3x5xi32> {
  ^bb0(%a: i32):
    tile.yield %a : i32
  }
}

// -----

tile.kernel @f(%i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  // expected-error @+1 {{needs a combiner that ends in a 'tile.yield' of ('i32')}}
  %u = tile.scan %t along 0 : tensor<3x5xi32> {
  ^bb0(%a: i32, %b: i32):
    tile.yield %i : index
  }
}

// -----

tile.kernel @f() {
  %t = tile.iota along 0 : tensor<3x5xi32>
  %n = tile.iota along 0 : tensor<3xi32>
  // expected-error @+1 {{has sources of shapes [3, 5] and [3], which must be equal}}
  %u:2 = tile.scan %t, %n along 0 : tensor<3x5xi32>, tensor<3xi32> {
  ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
    tile.yield %a, %b : i32, i32
  }
}

// -----

tile.kernel @f(%x: memref<?xi32>, %i: index) {
  %t = tile.iota along 0 : tensor<3x5xi32>
  %u = tile.scan %t along 0 : tensor<3x5xi32> {
  ^bb0(%a: i32, %b: i32):
    // expected-error @+1 {{is in a combiner, which holds only arithmetic on scalars}}
    %c = tile.load %x[%i] : memref<?xi32> -> i32
    tile.yield %c : i32
  }
}
