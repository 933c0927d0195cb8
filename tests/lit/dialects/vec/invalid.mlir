// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%s: f32) {
  // expected-error @+1 {{expected a vector whose one dimension is a power of two, found vector<3xf32>}}
  %v = vec.splat %s : f32 -> vector<3xf32>
  return
}

// -----

func.func @f(%s: f32) {
  // expected-error @+1 {{expected an element of type (f64), found (f32)}}
  %v = vec.splat %s : f32 -> vector<4xf64>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %i: index) {
  // expected-error @+1 {{expected an element of type (f32), found (i32)}}
  %v = vec.load %x[%i] from memref<8xf32> -> vector<4xi32>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %i: index, %m: vector<8xi1>, %v: vector<4xf32>) {
  // expected-error @+1 {{expected a mask of type (vector<4xi1>), found (vector<8xi1>)}}
  vec.store %v, %x[%i] mask %m : vector<8xi1> of vector<4xf32> to memref<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %i: index, %at: vector<4xi16>) {
  // expected-error @+1 {{expected 4 offsets of type i32 or index, found vector<4xi16>}}
  %v = vec.gather %x[%i + %at : vector<4xi16>] from memref<8xf32> -> vector<4xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %i: index) {
  // expected-error @+1 {{expected a power of two as the size, found 3}}
  vec.transpose 3 %x[%i by %i] to %x[%i by %i] : memref<8xf32> to memref<8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected i32, i64 or index lanes, found f32}}
  %v = vec.iota : vector<4xf32>
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @+1 {{expected a mask of type (vector<4xi1>), found (vector<4xi8>)}}
  %m = vec.mask %i : vector<4xi8>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{lane 4 is out of range for vector<4xf32>}}
  %s = vec.extract %v[4] : vector<4xf32> -> f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{expected picks below 4, found [0, 4]}}
  %w = vec.shuffle %v [0, 4] : vector<4xf32> -> vector<2xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{expected a result of type (vector<2xf32>), found (vector<4xf32>)}}
  %w = vec.shuffle %v [0, 1] : vector<4xf32> -> vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{expected a division, a transcendental or a cast to integers, found 'gamma'}}
  %w = vec.per_lane "gamma" %v : vector<4xf32> -> vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{expected arguments of 8 lanes, found [4]}}
  %w = vec.per_lane "tan" %v : vector<4xf32> -> vector<8xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @+1 {{'powf' takes 2 arguments, found 1}}
  %w = vec.per_lane "powf" %v : vector<4xf32> -> vector<4xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>, %at: index) {
  // expected-error @+1 {{expected level 1 or 2, found 3}}
  vec.prefetch %x[%at] level 3 : memref<8xf32>
  return
}
