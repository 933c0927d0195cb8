// RUN: opt-tool %s --widen | filecheck %s

// CHECK-LABEL: @chain(
// CHECK: %[[SUM:.*]] = arith.addf %{{.*}} : f32
// CHECK-NEXT: %[[E:.*]] = math.exp %[[SUM]] : f32
// CHECK-NEXT: tix.narrow %[[E]] : f32 to bf16
func.func @chain(%x: bf16, %y: bf16) -> bf16 {
  %0 = arith.addf %x, %y : bf16
  %r = math.exp %0 : bf16
  return %r : bf16
}

// CHECK-LABEL: @compared_value_is_rounded(
// CHECK: arith.addf %{{.*}} : f32
// CHECK-NEXT: arith.truncf
// CHECK: arith.cmpf oeq, %{{.*}} : f32
func.func @compared_value_is_rounded(%x: f16, %y: f16) -> i1 {
  %0 = arith.addf %x, %y : f16
  %r = arith.cmpf oeq, %0, %x : f16
  return %r : i1
}

// CHECK-LABEL: @accumulator(
// CHECK: identity(%{{.*}} : f32)
// CHECK: merge
// CHECK-NEXT: arith.addf %{{.*}} : f32
// CHECK-NEXT: tix.yield
// CHECK: tix.narrow
func.func @accumulator(%x: tensor<2xbf16>) -> tensor<bf16> {
  %c2 = arith.constant 2 : index
  %nought = arith.constant 0.0 : bf16
  %r_empty = tix.empty() : tensor<bf16>
  %r = tix.kernel () outs(%o = %r_empty : tensor<bf16>) {
    %v = tix.reduce (%k < %c2) identity(%nought : bf16) {
      %t = tix.load %x[%k] : tensor<2xbf16>
      tix.yield %t : bf16
    } merge (%a, %b) {
      %m = arith.addf %a, %b : bf16
      tix.yield %m : bf16
    }
    tix.store %v, %o[] : tensor<bf16>
  }
  return %r : tensor<bf16>
}

// CHECK-LABEL: @keeps_data_movement_and_casts(
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: arith.select %{{.*}} : bf16
func.func @keeps_data_movement_and_casts(%c: i1, %x: bf16, %y: f32) -> bf16 {
  %0 = arith.truncf %y : f32 to bf16
  %r = arith.select %c, %x, %0 : bf16
  return %r : bf16
}

// CHECK-LABEL: @running_sum(
// CHECK: tix.prefix(%{{[a-z0-9_]+}} : f32)
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK-NEXT: tix.yield
// CHECK: tix.narrow
func.func @running_sum(%x: tensor<4x40xbf16>) -> tensor<4x40xbf16> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : bf16
  %y_empty = tix.empty() : tensor<4x40xbf16>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xbf16>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xbf16>
      %s = tix.prefix(%v : bf16) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : bf16
        tix.yield %m : bf16
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xbf16>
    }
  }
  return %y : tensor<4x40xbf16>
}

// CHECK-LABEL: @stored_value_is_rounded_for_all(
// CHECK: %[[SUM:.*]] = tix.narrow
// CHECK-NEXT: arith.extf %[[SUM]]
func.func @stored_value_is_rounded_for_all(%x: bf16, %y: bf16) -> (bf16, bf16) {
  %sum = arith.addf %x, %y : bf16
  %r = math.exp %sum : bf16
  return %sum, %r : bf16, bf16
}

// CHECK-LABEL: @scattered_sum(
// CHECK: arith.extf
// CHECK: tix.scatter addf {{.*}} : tensor<?xf32>
// CHECK: tix.narrow
func.func @scattered_sum(%start: tensor<?xbf16>, %x: tensor<40xbf16>) -> tensor<?xbf16> {
  %c0 = arith.constant 0 : index
  %c40 = arith.constant 40 : index
  %n = tix.dim %start[0] : tensor<?xbf16>
  %r = tix.kernel (%i < %c40) outs(%o = %start : tensor<?xbf16>) {
    %v = tix.load %x[%i] : tensor<40xbf16>
    %first = tix.check %c0 < %n, "empty"
    tix.scatter addf %v, %o[%first] : tensor<?xbf16>
  }
  return %r : tensor<?xbf16>
}

// CHECK-LABEL: @keeps_a_scattered_maximum(
// CHECK: tix.scatter maximumf {{.*}} : tensor<4xbf16>
func.func @keeps_a_scattered_maximum(%start: tensor<4xbf16>, %x: tensor<40xbf16>) -> tensor<4xbf16> {
  %c0 = arith.constant 0 : index
  %c40 = arith.constant 40 : index
  %r = tix.kernel (%i < %c40) outs(%o = %start : tensor<4xbf16>) {
    %v = tix.load %x[%i] : tensor<40xbf16>
    tix.scatter maximumf %v, %o[%c0] : tensor<4xbf16>
  }
  return %r : tensor<4xbf16>
}
