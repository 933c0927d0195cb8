// RUN: opt-tool %s --simplify-math | filecheck %s

// CHECK-LABEL: @logistic(
// CHECK: %[[X:.*]] = tix.load
// CHECK-NEXT: tix.sigmoid %[[X]]
// CHECK-NEXT: tix.store
func.func @logistic(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %one = arith.constant 1.0 : f32
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %e = tix.load %x[%j] : tensor<40xf32>
    %n = arith.negf %e : f32
    %p = math.exp %n : f32
    %d = arith.addf %p, %one : f32
    %v = arith.divf %one, %d : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @tanh_gate(
// CHECK: %[[X:.*]] = tix.load
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: %[[S:.*]] = tix.sigmoid
// CHECK-NEXT: arith.mulf %[[X]], %[[S]]
// CHECK-NEXT: tix.store
func.func @tanh_gate(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %e = tix.load %x[%j] : tensor<40xf32>
    %h = arith.mulf %e, %half : f32
    %t = math.tanh %e : f32
    %g = arith.addf %t, %one : f32
    %v = arith.mulf %h, %g : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// A product with the reciprocal would put 41 / 41 below 1.
// CHECK-LABEL: @keeps_division_by_a_sum(
// CHECK: tix.for
// CHECK: arith.divf
func.func @keeps_division_by_a_sum(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4x40xf32>) {
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : tensor<4x40xf32>
      %v = arith.divf %e, %s : f32
      tix.store %v, %o[%i, %j] : tensor<4x40xf32>
    }
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_another_offset(
// CHECK: math.tanh
func.func @keeps_another_offset(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %half = arith.constant 0.5 : f32
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %e = tix.load %x[%j] : tensor<40xf32>
    %t = math.tanh %e : f32
    %v = arith.addf %t, %half : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}
