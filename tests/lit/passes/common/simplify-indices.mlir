// RUN: opt-tool %s --simplify-indices | filecheck %s

// CHECK-LABEL: @quotient_and_remainder(
// CHECK: tix.kernel (%[[I:.*]] < %c4, %[[J:.*]] < %c40)
// CHECK-NEXT: tix.load %x[%[[I]], %[[J]]]
func.func @quotient_and_remainder(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %s = arith.muli %i, %c40 : index
    %n = arith.addi %s, %j : index
    %p = arith.divui %n, %c40 : index
    %q = arith.remui %n, %c40 : index
    %v = tix.load %x[%p, %q] : tensor<4x40xf32>
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_a_remainder_that_wraps(
// CHECK: arith.remui
func.func @keeps_a_remainder_that_wraps(%x: tensor<4xf32>) -> tensor<5xf32> {
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %r_empty = tix.empty() : tensor<5xf32>
  %r = tix.kernel (%i < %c5) outs(%o = %r_empty : tensor<5xf32>) {
    %0 = arith.remui %i, %c4 : index
    %v = tix.load %x[%0] : tensor<4xf32>
    tix.store %v, %o[%i] : tensor<5xf32>
  }
  return %r : tensor<5xf32>
}

// CHECK-LABEL: @broadcast_of_an_asserted_size(
// CHECK: cf.assert
// CHECK: tix.kernel (%[[I:.*]] <
// CHECK-NEXT: tix.load %y[%[[I]]]
func.func @broadcast_of_an_asserted_size(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tix.dim %x[0] : tensor<?xf32>
  %m = tix.dim %y[0] : tensor<?xf32>
  %same = arith.cmpi eq, %n, %m : index
  cf.assert %same, "sizes differ"
  %r_empty = tix.empty(%n) : tensor<?xf32>
  %r = tix.kernel (%i < %n) outs(%o = %r_empty : tensor<?xf32>) {
    %unit = arith.cmpi eq, %m, %c1 : index
    %p = arith.select %unit, %c0, %i : index
    %q = tix.check %p < %m, "out of range"
    %v = tix.load %y[%q] : tensor<?xf32>
    tix.store %v, %o[%i] : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @guard_that_always_holds(
// CHECK: tix.kernel
// CHECK-NEXT: tix.load
// CHECK-NEXT: tix.store
func.func @guard_that_always_holds(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) {
    %in = arith.cmpi slt, %i, %c4 : index
    %v = scf.if %in -> f32 {
      %e = tix.load %x[%i] : tensor<4xf32>
      scf.yield %e : f32
    } else {
      scf.yield %zero : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @keeps_a_guard_that_fails_once(
// CHECK: scf.if
func.func @keeps_a_guard_that_fails_once(%x: tensor<4xf32>) -> tensor<5xf32> {
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<5xf32>
  %r = tix.kernel (%i < %c5) outs(%o = %r_empty : tensor<5xf32>) {
    %in = arith.cmpi slt, %i, %c4 : index
    %v = scf.if %in -> f32 {
      %e = tix.load %x[%i] : tensor<4xf32>
      scf.yield %e : f32
    } else {
      scf.yield %zero : f32
    }
    tix.store %v, %o[%i] : tensor<5xf32>
  }
  return %r : tensor<5xf32>
}

// CHECK-LABEL: @keeps_a_comparison_of_data_that_may_overflow(
// CHECK: arith.cmpi sgt
func.func @keeps_a_comparison_of_data_that_may_overflow(%x: tensor<4xi8>) -> tensor<4xi1> {
  %c4 = arith.constant 4 : index
  %step = arith.constant 100 : i8
  %r_empty = tix.empty() : tensor<4xi1>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xi1>) {
    %e = tix.load %x[%i] : tensor<4xi8>
    %s = arith.addi %e, %step : i8
    %v = arith.cmpi sgt, %s, %e : i8
    tix.store %v, %o[%i] : tensor<4xi1>
  }
  return %r : tensor<4xi1>
}

// CHECK-LABEL: @exact_coordinates(
// CHECK-NOT: arith.fptosi
// CHECK: arith.divui
func.func @exact_coordinates() -> tensor<40xi64> {
  %n = arith.constant 40 : index
  %offset = arith.constant 0.5 : f32
  %scale = arith.constant 0.75 : f32
  %empty = tix.empty() : tensor<40xi64>
  %r = tix.kernel (%i < %n) outs(%o = %empty : tensor<40xi64>) {
    %whole = arith.index_cast %i : index to i64
    %real = arith.sitofp %whole : i64 to f32
    %centre = arith.addf %real, %offset : f32
    %scaled = arith.mulf %centre, %scale : f32
    %v = arith.fptosi %scaled : f32 to i64
    tix.store %v, %o[%i] : tensor<40xi64>
  }
  return %r : tensor<40xi64>
}

// CHECK-LABEL: @keeps_rounded_coordinates(
// CHECK: arith.fptosi
func.func @keeps_rounded_coordinates() -> tensor<40xi64> {
  %n = arith.constant 40 : index
  %offset = arith.constant 0.5 : f32
  %scale = arith.constant 0.1 : f32
  %empty = tix.empty() : tensor<40xi64>
  %r = tix.kernel (%i < %n) outs(%o = %empty : tensor<40xi64>) {
    %whole = arith.index_cast %i : index to i64
    %real = arith.sitofp %whole : i64 to f32
    %centre = arith.addf %real, %offset : f32
    %scaled = arith.mulf %centre, %scale : f32
    %v = arith.fptosi %scaled : f32 to i64
    tix.store %v, %o[%i] : tensor<40xi64>
  }
  return %r : tensor<40xi64>
}

// CHECK-LABEL: @keeps_negative_coordinates(
// CHECK: arith.fptosi
func.func @keeps_negative_coordinates() -> tensor<40xi64> {
  %n = arith.constant 40 : index
  %offset = arith.constant -3.0 : f32
  %scale = arith.constant 0.5 : f32
  %empty = tix.empty() : tensor<40xi64>
  %r = tix.kernel (%i < %n) outs(%o = %empty : tensor<40xi64>) {
    %whole = arith.index_cast %i : index to i64
    %real = arith.sitofp %whole : i64 to f32
    %centre = arith.addf %real, %offset : f32
    %scaled = arith.mulf %centre, %scale : f32
    %v = arith.fptosi %scaled : f32 to i64
    tix.store %v, %o[%i] : tensor<40xi64>
  }
  return %r : tensor<40xi64>
}
