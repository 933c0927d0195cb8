// RUN: opt-tool %s --hoist | filecheck %s

// CHECK-LABEL: @check_once_per_row(
// CHECK: tix.load %ids
// CHECK-NEXT: tix.check
// CHECK-NEXT: tix.for
// CHECK-NEXT: tix.load %x
func.func @check_once_per_row(%x: tensor<8x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4x40xf32>) {
    tix.for (%j < %c40) {
      %id = tix.load %ids[%i] : tensor<4xindex>
      %row = tix.check %id < %c8, "bad id"
      %v = tix.load %x[%row, %j] : tensor<8x40xf32>
      tix.store %v, %o[%i, %j] : tensor<4x40xf32>
    }
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_a_load_that_an_empty_row_lacks(
// CHECK: tix.for
// CHECK-NEXT: tix.load
func.func @keeps_a_load_that_an_empty_row_lacks(%x: tensor<4x?xf32>) -> tensor<4x?xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %n = tix.dim %x[1] : tensor<4x?xf32>
  %r_empty = tix.empty(%n) : tensor<4x?xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4x?xf32>) {
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %c0] : tensor<4x?xf32>
      tix.store %v, %o[%i, %j] : tensor<4x?xf32>
    }
  }
  return %r : tensor<4x?xf32>
}

// CHECK-LABEL: @prefix_of_an_invariant_stays(
// CHECK: tix.load
// CHECK-NEXT: tix.scan
// CHECK-NEXT: tix.prefix
func.func @prefix_of_an_invariant_stays(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %c0] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @an_empty_row_checks_nothing(
// CHECK: %[[RUNS:.*]] = arith.cmpi sgt, %n,
// CHECK-NEXT: %[[ROW:.*]] = arith.select %[[RUNS]], %i,
// CHECK-NEXT: %[[BOUND:.*]] = arith.select %[[RUNS]], %rows,
// CHECK-NEXT: tix.check %[[ROW]] < %[[BOUND]]
// CHECK-NEXT: tix.for
// CHECK-NEXT: tix.load
func.func @an_empty_row_checks_nothing(%x: tensor<?xf32>, %n: index) -> tensor<4x?xf32> {
  %c4 = arith.constant 4 : index
  %rows = tix.dim %x[0] : tensor<?xf32>
  %r_empty = tix.empty(%n) : tensor<4x?xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4x?xf32>) {
    tix.for (%j < %n) {
      %row = tix.check %i < %rows, "bad row"
      %v = tix.load %x[%row] : tensor<?xf32>
      tix.store %v, %o[%i, %j] : tensor<4x?xf32>
    }
  }
  return %r : tensor<4x?xf32>
}

// CHECK-LABEL: @from_the_border_of_a_window(
// CHECK: %[[SCALE:.*]] = tix.load %w[%i]
// CHECK-NEXT: arith.divf %{{.*}}, %[[SCALE]]
// CHECK-NEXT: tix.reduce
// CHECK: scf.if
// CHECK-NEXT: tix.load %x[%k]
// CHECK-NEXT: tix.load %short[%i]
func.func @from_the_border_of_a_window(%x: tensor<2xf32>, %w: tensor<4xf32>, %short: tensor<2xf32>) -> tensor<4xf32> {
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) {
    %total = tix.reduce (%k < %c4) identity(%one : f32) {
      %at = arith.addi %i, %k : index
      %inside = arith.cmpi slt, %at, %c2 : index
      %term = scf.if %inside -> (f32) {
        %v = tix.load %x[%k] : tensor<2xf32>
        %scale = tix.load %w[%i] : tensor<4xf32>
        %inverse = arith.divf %one, %scale : f32
        %guarded = tix.load %short[%i] : tensor<2xf32>
        %scaled = arith.mulf %v, %inverse : f32
        %sum = arith.addf %scaled, %guarded : f32
        scf.yield %sum : f32
      } else {
        scf.yield %one : f32
      }
      tix.yield %term : f32
    } merge (%a, %b) {
      %m = arith.mulf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
