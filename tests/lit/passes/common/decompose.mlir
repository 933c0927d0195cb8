// RUN: opt-tool %s --decompose | filecheck %s

// CHECK-LABEL: @silu(
// CHECK-NEXT: %[[S:.*]] = tix.sigmoid %x
// CHECK-NEXT: arith.mulf %x, %[[S]]
func.func @silu(%x: f32) -> f32 {
  %r = tix.silu %x : f32
  return %r : f32
}

// CHECK-LABEL: @activations(
// CHECK: math.erf
// CHECK: tix.sigmoid
// CHECK: arith.select
// CHECK: math.log1p
func.func @activations(%x: f64) -> (f64, f64, f64, f64) {
  %0 = tix.gelu %x : f64
  %1 = tix.gelu_tanh %x : f64
  %2 = tix.relu %x : f64
  %3 = tix.softplus %x : f64
  return %0, %1, %2, %3 : f64, f64, f64, f64
}

// CHECK-LABEL: @small_power(
// CHECK: %[[SQUARE:.*]] = arith.mulf %x, %x
// CHECK-NEXT: arith.mulf %[[SQUARE]], %x
func.func @small_power(%x: f32) -> f32 {
  %n = arith.constant 3 : i64
  %r = math.fpowi %x, %n : f32, i64
  return %r : f32
}

// CHECK-LABEL: @any_power(
// CHECK: math.powf
// CHECK: math.copysign
func.func @any_power(%x: f32, %n: i32) -> f32 {
  %r = math.fpowi %x, %n : f32, i32
  return %r : f32
}

// CHECK-LABEL: @integers(
// CHECK-NOT: math.
// CHECK-NOT: ceildiv
// CHECK: return
func.func @integers(%x: i8, %y: i8) -> (i8, i8, i8, i8, i8, i8) {
  %0 = arith.ceildivsi %x, %y : i8
  %1 = arith.ceildivui %x, %y : i8
  %2 = math.ctpop %x : i8
  %3 = math.ctlz %x : i8
  %4 = math.cttz %x : i8
  %5 = math.ipowi %x, %y : i8
  return %0, %1, %2, %3, %4, %5 : i8, i8, i8, i8, i8, i8
}

// CHECK-LABEL: @classes(
// CHECK: arith.cmpf uno
// CHECK-NOT: math.is
// CHECK: return
func.func @classes(%x: f32) -> (i1, i1, i1, i1) {
  %0 = math.isnan %x : f32
  %1 = math.isinf %x : f32
  %2 = math.isfinite %x : f32
  %3 = math.isnormal %x : f32
  return %0, %1, %2, %3 : i1, i1, i1, i1
}

// CHECK-LABEL: @keeps_a_fractional_power_and_sigmoid(
// CHECK: math.powf
// CHECK: tix.sigmoid
func.func @keeps_a_fractional_power_and_sigmoid(%x: f32) -> (f32, f32) {
  %half = arith.constant 0.5 : f32
  %0 = math.powf %x, %half : f32
  %1 = tix.sigmoid %x : f32
  return %0, %1 : f32, f32
}
