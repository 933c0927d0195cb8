// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{expected 1 size operands for [?], found 0}}
  %0 = tensor.empty() : tensor<?xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{cannot change the element type}}
  %0 = tensor.cast %v : tensor<4xf32> to tensor<4xi32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>, %n: index) {
  // expected-error @+1 {{expected 2 indices for tensor<4x4xf32>, found 1}}
  %0 = tensor.extract %a[%n] : tensor<4x4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %x: f32) {
  // expected-error @+1 {{expected 1 indices for tensor<4xf32>, found 0}}
  %0 = tensor.insert %x into %v[] : tensor<4xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{cannot make tensor<4xf32> from 1 elements}}
  %0 = tensor.from_elements %x : tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{has the negative dimension -1}}
  %0 = tensor.concat dim(-1) %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{must list each dimension of tensor<4x4xf32> in order}}
  %0 = tensor.collapse_shape %a [[0]] : tensor<4x4xf32> into tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{cannot reshape between tensor<4xf32> and tensor<4x4xf32> by}}
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<4x4xf32> into tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{cannot reshape between tensor<f32> and tensor<4xf32>}}
  %0 = tensor.collapse_shape %v [] : tensor<4xf32> into tensor<f32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{has sizes [1, 4], which do not give tensor<2x2xf32>}}
  %0 = tensor.expand_shape %v [[0, 1]] output_shape [1, 4] : tensor<4xf32> into tensor<2x2xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %s: tensor<2xindex>) {
  // expected-error @+1 {{expected a shape operand of 1 sizes}}
  %0 = tensor.reshape %v(%s) : (tensor<4xf32>, tensor<2xindex>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %s: tensor<2xindex>) {
  // expected-error @+1 {{cannot reshape between tensor<4xf32> and tensor<4x4xf32>}}
  %0 = tensor.reshape %v(%s) : (tensor<4xf32>, tensor<2xindex>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{has sizes [2, 2], which do not give tensor<4xf32>}}
  %0 = tensor.extract_slice %a[0, 0] [2, 2] [1, 1] : tensor<4x4xf32> to tensor<4xf32>
  return
}

// -----

func.func @f(%d: tensor<?xf32>) {
  // expected-error @+1 {{has the negative offset -1}}
  %0 = tensor.extract_slice %d[-1] [4] [1] : tensor<?xf32> to tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %w: tensor<5xf32>) {
  // expected-error @+1 {{reaches index 6 in dimension 0 of tensor<5xf32>}}
  %0 = tensor.insert_slice %v into %w[0] [4] [2] : tensor<4xf32> into tensor<5xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %x: f32) {
  // expected-error @+1 {{has sizes [6], which do not give tensor<5xf32>}}
  %0 = tensor.pad %v low[2] high[0] {
  ^bb0(%j: index):
    tensor.yield %x : f32
  } : tensor<4xf32> to tensor<5xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %i: i32) {
  // expected-error @+1 {{expected a body that yields (f32), found (i32)}}
  %0 = tensor.pad %v low[1] high[0] {
  ^bb0(%j: index):
    tensor.yield %i : i32
  } : tensor<4xf32> to tensor<5xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{expected a body that ends in tensor.yield}}
  %0 = tensor.generate {
  ^bb0(%j: index):
    linalg.yield %x : f32
  } : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x8xf32>) {
  // expected-error @below {{expected rising scatter_dims below 2, found [2]}}
  %0 = tensor.scatter %u into %x[%ids] scatter_dims([2]) unique
    : (tensor<3x8xf32>, tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x8xf32>) {
  // expected-error @below {{expected the keyword 'unique'}}
  %0 = tensor.scatter %u into %x[%ids] scatter_dims([0])
    : (tensor<3x8xf32>, tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %ids: tensor<3x2xi32>, %u: tensor<3x8xf32>) {
  // expected-error @below {{expected integer indices whose last size is 1}}
  %0 = tensor.scatter %u into %x[%ids] scatter_dims([0]) unique
    : (tensor<3x8xf32>, tensor<4x8xf32>, tensor<3x2xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x7xf32>) {
  // expected-error @below {{the source tensor<3x7xf32> does not fit}}
  %0 = tensor.scatter %u into %x[%ids] scatter_dims([0]) unique
    : (tensor<3x7xf32>, tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<4x8xf32>
  return
}
