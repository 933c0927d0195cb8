// RUN: opt-tool %s --relax-precision | filecheck %s

// CHECK-LABEL: @only_rounded(
// CHECK: math.erf %{{.*}} {approximate} : f32
// CHECK-NEXT: arith.divf %{{[a-z0-9]+}}, %v : f32
func.func @only_rounded(%x: tensor<8xf32>) -> tensor<8xbf16> {
  %c8 = arith.constant 8 : index
  %r_empty = tix.empty() : tensor<8xbf16>
  %r = tix.kernel (%j < %c8) outs(%o = %r_empty : tensor<8xbf16>) {
    %v = tix.load %x[%j] : tensor<8xf32>
    %error = math.erf %v : f32
    %share = arith.divf %error, %v : f32
    %half = tix.narrow %share : f32 to bf16
    tix.store %half, %o[%j] : tensor<8xbf16>
  }
  return %r : tensor<8xbf16>
}

// CHECK-LABEL: @keeps_a_result_that_is_floored(
// CHECK: math.erf %v : f32
func.func @keeps_a_result_that_is_floored(%x: tensor<8xf32>) -> tensor<8xbf16> {
  %c8 = arith.constant 8 : index
  %r_empty = tix.empty() : tensor<8xbf16>
  %r = tix.kernel (%j < %c8) outs(%o = %r_empty : tensor<8xbf16>) {
    %v = tix.load %x[%j] : tensor<8xf32>
    %error = math.erf %v : f32
    %whole = math.floor %error : f32
    %half = tix.narrow %whole : f32 to bf16
    tix.store %half, %o[%j] : tensor<8xbf16>
  }
  return %r : tensor<8xbf16>
}

// CHECK-LABEL: @cap_of_a_half(
// CHECK: arith.mulf %wide
// CHECK-NEXT: math.tanh %{{.*}} {approximate} : f32
func.func @cap_of_a_half(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c8 = arith.constant 8 : index
  %cap = arith.constant 32.0 : f32
  %r_empty = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%j < %c8) outs(%o = %r_empty : tensor<8xf32>) attributes {chain} {
    %v = tix.load %x[%j] : tensor<8xf32>
    %half = tix.narrow %v : f32 to bf16
    %wide = arith.extf %half : bf16 to f32
    %ratio = arith.divf %wide, %cap : f32
    %capped = math.tanh %ratio : f32
    tix.store %capped, %o[%j] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @keeps_a_cap_of_f32(
// CHECK: math.tanh %ratio : f32
func.func @keeps_a_cap_of_f32(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c8 = arith.constant 8 : index
  %cap = arith.constant 32.0 : f32
  %r_empty = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%j < %c8) outs(%o = %r_empty : tensor<8xf32>) attributes {chain} {
    %v = tix.load %x[%j] : tensor<8xf32>
    %ratio = arith.divf %v, %cap : f32
    %capped = math.tanh %ratio : f32
    tix.store %capped, %o[%j] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}
