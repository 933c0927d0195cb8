// RUN: opt-tool %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected the number of one of the 1 results, found 1}}
func.func @no_such_result(%x: tensor<4xf32> {tix.donated = 1}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{expected the number of one of the 1 results, found unit}}
func.func @no_number(%x: tensor<4xf32> {tix.donated}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{another argument already holds result 0}}
func.func @twice(%x: tensor<4xf32> {tix.donated = 0}, %y: tensor<4xf32> {tix.donated = 0}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{expected a row-major tensor or memref, found f32}}
func.func @scalar(%x: f32 {tix.donated = 0}) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{it is a tensor<4xf32>, and result 0 a tensor<5xf32>}}
func.func @other_type(%x: tensor<4xf32> {tix.donated = 0}, %y: tensor<5xf32>) -> tensor<5xf32> {
  return %y : tensor<5xf32>
}

// -----

// expected-error @+1 {{expected it to be returned as result 0}}
func.func @other_buffer(%x: memref<4xf32> {tix.donated = 0}) -> memref<4xf32> {
  %y = tix.alloc() : memref<4xf32>
  return %y : memref<4xf32>
}

// -----

// expected-error @+1 {{unknown attribute 'tix.donate': expected 'tix.donated'}}
func.func @misspelt(%x: tensor<4xf32> {tix.donate = 0}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
