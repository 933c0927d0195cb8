// RUN: opt-tool %s --linalg-to-tix --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{cannot inline @f: recursion is not supported}}
  func.call @f() : () -> ()
  return
}

// -----

func.func private @elsewhere()
func.func @f() {
  // expected-error @below {{cannot inline @elsewhere: expected a function with a body}}
  func.call @elsewhere() : () -> ()
  return
}

// -----

// expected-error @below {{type tensor<4xcomplex<f32>> is not supported}}
func.func @f(%x: tensor<4xcomplex<f32>>) {
  return
}

// -----

func.func @f(%x: tensor<index>) {
  %n = tensor.extract %x[] : tensor<index>
  // expected-error @below {{sizes that depend on the contents of a tensor are not supported}}
  %0 = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %shape: tensor<2xi64>) {
  // expected-error @below {{expected a shape made by tensor.from_elements or a constant}}
  %0 = tensor.reshape %x(%shape) : (tensor<4xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected a constant axis below 1}}
  %0 = tensor.dim %x, %n : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  %e = tensor.empty(%n) : tensor<?xf32>
  // expected-error @below {{a tensor that scf.for carries changes its size, which is not supported}}
  %0 = scf.for %i = %n to %n step %n iter_args(%t = %e) -> (tensor<?xf32>) {
    %longer = tensor.concat dim(0) %t, %x : (tensor<?xf32>, tensor<4xf32>) -> tensor<?xf32>
    scf.yield %longer : tensor<?xf32>
  }
  return
}

// -----

func.func @f(%x: i32) {
  // expected-error @below {{'arith.mulsi_extended' is not supported inside a loop body}}
  %0:2 = arith.mulsi_extended %x, %x : i32
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %z: f32) {
  // expected-error @below {{expected distinct loops and zeros in the output map}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (3 - i)>], iterator_types = ["parallel"]} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
    ^bb0(%e: f32, %unused: f32):
    linalg.yield %e : f32
  } -> tensor<4xf32>
  return
}
