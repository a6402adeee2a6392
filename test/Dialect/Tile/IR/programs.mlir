// RUN: weft-opt %s --split-input-file --verify-diagnostics

tile.program @absent() {
  // expected-error @+1 {{names @nothing, which is no 'tile.kernel' of this module}}
  tile.launch @nothing()
}

// -----

tile.kernel @kernel(%x: memref<?xf32>) {}
tile.program @count() {
  // expected-error @+1 {{passes 0 arguments, but @kernel takes 1}}
  tile.launch @kernel()
}

// -----

tile.kernel @kernel(%x: memref<?xf32>) {}
tile.program @type(%y: memref<4xf32>) {
  // expected-error @+1 {{passes for 'x' 'memref<4xf32>', but the kernel takes 'memref<?xf32>'}}
  tile.launch @kernel(%y) : memref<4xf32>
}

// -----

tile.kernel @kernel(%x: i32) {}
tile.program @computed() {
  %one = arith.constant 1 : i32
  // expected-error @+1 {{a computed 'i32'; pass an index}}
  tile.launch @kernel(%one) : i32
}

// -----

tile.kernel @kernel(%x: i32 {tile.unsigned}) {}
tile.program @signedness(%y: i32) {
  // expected-error @+1 {{an argument of the other signedness}}
  tile.launch @kernel(%y) : i32
}

// -----

tile.kernel @kernel(%x: memref<4xf32> {tile.constant}) {}
tile.program @constant() {
  %t = tile.temporary() : memref<4xf32>
  // expected-error @+1 {{an array that is not marked 'tile.constant'}}
  tile.launch @kernel(%t) : memref<4xf32>
}

// -----

tile.program @device_work(%x: memref<f32>) {
  // expected-error @+1 {{can't be in a 'tile.program', which runs on the host}}
  %one = tile.load %x[] : memref<f32> -> f32
}

// -----

// expected-error @+1 {{marks 'y' in place, which only a kernel may do}}
tile.program @in_place(%x: memref<f32>, %y: memref<f32> {tile.in_place = 0}) {}

// -----

tile.program @extents() {
  // expected-error @+1 {{has 0 extents for the 1 '?'}}
  %t = tile.temporary() : memref<?xf32>
}

// -----

tile.program @strided(%x: memref<4xf32, strided<[?], offset: ?>>) {
  // expected-error @+1 {{takes memrefs with no layout}}
  %t = tile.alias %x() : memref<4xf32, strided<[?], offset: ?>> -> memref<2x2xf32>
}
