// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{axis 1 is out of range for rank 1}}
  %0 = tix.dim %x[1] : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected 1 dynamic sizes, found 0}}
  %0 = tix.empty() : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected the row-major layout}}
  %0 = tix.alloc() : memref<4xf32, strided<[2]>>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{does not fit memref<3xf32>}}
  %0 = tix.constant dense<1.0> : tensor<2xf32> -> memref<3xf32>
  return
}

// -----

func.func @f(%x: memref<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected tix.store inside a tix.kernel}}
  tix.store %z, %x[%n] : memref<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{expected 1 indices for tensor<4xf32>, found 2}}
    %0 = tix.load %x[%n, %n] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{other tensors are immutable}}
    tix.store %z, %x[%n] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{expected tix.for for a loop nested in a kernel}}
    tix.kernel () {
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected lane counts that are powers of two, found [3]}}
  tix.kernel (%i < %n) lanes [3] {
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected 1 lane counts, found 2}}
  tix.kernel (%i < %n) lanes [2, 2] {
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{expected yielded values of type (f32), found (index)}}
    %r = tix.reduce (%k < %n) identity(%z : f32) {
      tix.yield %k : index
    } merge (%a, %b) {
      tix.yield %a : f32
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{expected only elementwise ops in merge, found tix.load}}
    %r = tix.reduce (%k < %n) identity(%z : f32) {
      tix.yield %z : f32
    } merge (%a, %b) {
      %0 = tix.load %x[%n] : tensor<4xf32>
      tix.yield %0 : f32
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  tix.kernel () {
    // expected-error @below {{dominate}}
    %0 = tix.sigmoid %1 : f32
    %1 = tix.sigmoid %z : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected a float operand, found index}}
  %0 = tix.silu %n : index
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected f32 to f16 or bf16, found f32 to f64}}
  %0 = tix.narrow %z : f32 to f64
  return
}
