// RUN: opt-tool %s --tabulate-columns | filecheck %s

// CHECK-LABEL: @selected_columns(
// CHECK: %[[TABLE:.*]] = tix.kernel (%{{.*}} < %c9) outs({{.*}} : tensor<9xi32>)
// CHECK: tix.check
// CHECK: tix.kernel
// CHECK-NEXT: tix.load %[[TABLE]]
// CHECK-NOT: tix.check
// CHECK: return
func.func @selected_columns(%x: tensor<16x5xf32>, %ids: tensor<9xi64>) -> tensor<16x9xf32> {
  %rows = arith.constant 16 : index
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty() : tensor<16x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<16x9xf32>) {
    %id = tix.load %ids[%j] : tensor<9xi64>
    %place = arith.index_cast %id : i64 to index
    %k = tix.check %place < %m, "index out of range"
    %v = tix.load %x[%i, %k] : tensor<16x5xf32>
    tix.store %v, %o[%i, %j] : tensor<16x9xf32>
  }
  return %y : tensor<16x9xf32>
}

// CHECK-LABEL: @rows_that_may_be_absent(
// CHECK: arith.minsi
// CHECK: tix.empty(%{{.*}}) : tensor<?xi32>
func.func @rows_that_may_be_absent(%x: tensor<?x5xf32>, %ids: tensor<9xi64>) -> tensor<?x9xf32> {
  %rows = tix.dim %x[0] : tensor<?x5xf32>
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty(%rows) : tensor<?x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<?x9xf32>) {
    %id = tix.load %ids[%j] : tensor<9xi64>
    %place = arith.index_cast %id : i64 to index
    %k = tix.check %place < %m, "index out of range"
    %v = tix.load %x[%i, %k] : tensor<?x5xf32>
    tix.store %v, %o[%i, %j] : tensor<?x9xf32>
  }
  return %y : tensor<?x9xf32>
}

// CHECK-LABEL: @costly_weights(
// CHECK: math.cos
// CHECK: tix.kernel
// CHECK-NOT: math.cos
// CHECK: return
func.func @costly_weights(%x: tensor<16x5xf32>, %ids: tensor<9xi64>) -> tensor<16x9xf32> {
  %rows = arith.constant 16 : index
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty() : tensor<16x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<16x9xf32>) {
    %id = tix.load %ids[%j] : tensor<9xi64>
    %angle = arith.sitofp %id : i64 to f32
    %weight = math.cos %angle : f32
    %k = arith.remui %j, %m : index
    %e = tix.load %x[%i, %k] : tensor<16x5xf32>
    %v = arith.mulf %e, %weight : f32
    tix.store %v, %o[%i, %j] : tensor<16x9xf32>
  }
  return %y : tensor<16x9xf32>
}

// CHECK-LABEL: @keeps_few_rows(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_few_rows(%x: tensor<3x5xf32>, %ids: tensor<9xi64>) -> tensor<3x9xf32> {
  %rows = arith.constant 3 : index
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty() : tensor<3x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<3x9xf32>) {
    %id = tix.load %ids[%j] : tensor<9xi64>
    %place = arith.index_cast %id : i64 to index
    %k = tix.check %place < %m, "index out of range"
    %v = tix.load %x[%i, %k] : tensor<3x5xf32>
    tix.store %v, %o[%i, %j] : tensor<3x9xf32>
  }
  return %y : tensor<3x9xf32>
}

// CHECK-LABEL: @keeps_an_index_for_each_row(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_an_index_for_each_row(%x: tensor<16x5xf32>, %ids: tensor<16x9xi64>) -> tensor<16x9xf32> {
  %rows = arith.constant 16 : index
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty() : tensor<16x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<16x9xf32>) {
    %id = tix.load %ids[%i, %j] : tensor<16x9xi64>
    %place = arith.index_cast %id : i64 to index
    %k = tix.check %place < %m, "index out of range"
    %v = tix.load %x[%i, %k] : tensor<16x5xf32>
    tix.store %v, %o[%i, %j] : tensor<16x9xf32>
  }
  return %y : tensor<16x9xf32>
}

// CHECK-LABEL: @keeps_a_load_behind_its_assert(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_a_load_behind_its_assert(%x: tensor<16x5xf32>, %ids: tensor<9xi64>) -> tensor<16x9xf32> {
  %rows = arith.constant 16 : index
  %m = arith.constant 5 : index
  %n = arith.constant 9 : index
  %empty = tix.empty() : tensor<16x9xf32>
  %y = tix.kernel (%i < %rows, %j < %n) outs(%o = %empty : tensor<16x9xf32>) {
    %id = tix.load %ids[%j] : tensor<9xi64>
    %k = arith.index_cast %id : i64 to index
    %valid = arith.cmpi ult, %k, %m : index
    cf.assert %valid, "index out of range"
    %e = tix.load %x[%m, %k] : tensor<16x5xf32>
    %v = math.cos %e : f32
    tix.store %v, %o[%i, %j] : tensor<16x9xf32>
  }
  return %y : tensor<16x9xf32>
}
