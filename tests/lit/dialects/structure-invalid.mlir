// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%n: index, %x: memref<4xcomplex<f32>>) {
  tix.kernel (%i < %n) {
    // expected-error @below {{the type memref<4xcomplex<f32>> is not supported; expected elements of i1,}}
    %v = tix.load %x[%i] : memref<4xcomplex<f32>>
  }
  return
}

// -----

func.func @f(%n: index) {
  tix.kernel (%i < %n) {
    // expected-error @below {{the type i128 is not supported}}
    %v = arith.index_cast %i : index to i128
  }
  return
}

// -----

func.func @f(%n: index, %x: tensor<4xf32>) {
  tix.kernel (%i < %n) {
    // expected-error @below {{cannot take or give tensor<4xf32> here}}
    %v = arith.addf %x, %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%n: index, %x: memref<4xf32>) {
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @below {{cannot take or give memref<4xf32> here}}
    tile.store %x, %x[%p]
  }
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @below {{'tix.kernel' op cannot stand in a tile.kernel}}
    tix.kernel (%i < %n) {}
  }
  return
}

// -----

func.func @f(%n: index) {
  tix.kernel (%i < %n) {
    // expected-error @below {{'vec.iota' op cannot stand in a tix.kernel}}
    %v = vec.iota : vector<8xi32>
  }
  return
}

// -----

func.func @f(%n: index, %threaded: i1, %v: vector<3xf32>) {
  vec.parallel (%task < %n) threaded %threaded {
    // expected-error @below {{expected a vector whose one dimension is a power of two, found vector<3xf32>}}
    %w = arith.negf %v : vector<3xf32>
  }
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel (%p < %n) configs [(B0 = 4, warps = 4)] {
    %lanes = tile.lanes : !tile.block<B0 x index>
    // expected-error @below {{expected floats for exp, found index}}
    %v = tile.apply exp(%lanes) : !tile.block<B0 x index>
  }
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel (%p < %n) configs [(B0 = 4, warps = 4)] {
    %lanes = tile.lanes : !tile.block<B0 x i32>
    // expected-error @below {{extf casts a float to a wider float, found i32 to f32}}
    %v = tile.apply extf(%lanes) : !tile.block<B0 x f32>
  }
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel (%p < %n) configs [(B0 = 4, warps = 4)] {
    %lanes = tile.lanes : !tile.block<B0 x i32>
    // expected-error @below {{expected f32 to f16 or bf16, found i32 to f16}}
    %v = tile.apply narrow(%lanes) : !tile.block<B0 x f16>
  }
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel (%p < %n) configs [(B0 = 4, warps = 4)] {
    %lanes = tile.lanes : !tile.block<B0 x i32>
    // expected-error @below {{expected a float to the power of an integer, found i32 and i32}}
    %v = tile.apply fpowi(%lanes, %lanes) : !tile.block<B0 x i32>
  }
  return
}

// -----

func.func @f(%v: vector<8xf32>) {
  // expected-error @below {{expected integers for divsi, found f32}}
  %w = vec.per_lane "divsi" %v, %v : vector<8xf32>, vector<8xf32> -> vector<8xf32>
  return
}

// -----

// expected-error @below {{constants of f80 are not supported}}
%c = arith.constant 1.0 : f80
