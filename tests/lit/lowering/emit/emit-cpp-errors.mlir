// RUN: opt-tool %s --split-input-file --verify-diagnostics --emit=cpp

module attributes {vec.isa = "avx2"} {
  func.func @too_wide(%x: memref<16xf32>, %i: index) {
    // expected-error @+1 {{this vec.load is not legal for avx2; run `legalize-simd` last}}
    %v = vec.load %x[%i] from memref<16xf32> -> vector<16xf32>
    return
  }
}

// -----

module attributes {vec.isa = "scalar"} {
  func.func @returns_its_argument(%x: memref<4xf32>) -> memref<4xf32> {
    // expected-error @+1 {{expected each result to be a tix.alloc of its own}}
    return %x : memref<4xf32>
  }
}

// -----

module attributes {vec.isa = "scalar"} {
  // expected-error @+1 {{expected arguments that are buffers or indices, found f32}}
  func.func @takes_a_float(%s: f32) {
    return
  }
}

// -----

module attributes {vec.isa = "scalar"} {
  // expected-error @+1 {{the size of a result depends on the contents of a buffer}}
  func.func @sized_by_data(%x: memref<4xindex>, %i: index) -> memref<?xf32> {
    %n = vec.load %x[%i] from memref<4xindex> -> index
    %y = tix.alloc(%n) : memref<?xf32>
    return %y : memref<?xf32>
  }
}

// -----

// expected-error @+1 {{expected "scalar", "avx2", "avx512" or "neon" as vec.isa, found "sve"}}
module attributes {vec.isa = "sve"} {
}
