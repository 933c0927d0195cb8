// RUN: opt-tool %s --split-input-file --verify-diagnostics --pass-pipeline='legalize-simd{target=avx2}'

func.func @f(%s: f32) {
  // expected-error @+1 {{run `decompose` first}}
  %y = tix.silu %s : f32
  return
}

// -----

func.func @f(%s: f16) {
  // expected-error @+1 {{there is no f16 or bf16 arithmetic; run `widen` first}}
  %y = arith.addf %s, %s : f16
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{run `linalg-to-tix` first}}
  %t = tensor.empty() : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{it works on tensors; run `bufferize` first}}
  %t = tix.empty() : tensor<4xf32>
  return
}

// -----

func.func @f(%s: i32) {
  // expected-error @+1 {{the type i128 is not supported}}
  %y = arith.extsi %s : i32 to i128
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{write a vector constant as vec.splat of a scalar}}
  %v = arith.constant dense<1.0> : vector<4xf32>
  return
}
