// RUN: opt-tool %s --expand-sorts | filecheck %s
// RUN: %roundtrip | opt-tool --expand-sorts | filecheck %s

// CHECK-LABEL: @short_rows_by_counting
// CHECK-NOT: tix.sort
// CHECK: tix.reduce
// CHECK-NOT: scf.for
func.func @short_rows_by_counting(%x: tensor<7x3xi32>, %y: tensor<7x3xf32>) -> (tensor<7x3xi32>, tensor<7x3xf32>) {
  %e0 = tix.empty() : tensor<7x3xi32>
  %e1 = tix.empty() : tensor<7x3xf32>
  %keys, %values = tix.sort(%x : tensor<7x3xi32>, %y : tensor<7x3xf32>) along 0 outs(%e0 : tensor<7x3xi32>, %e1 : tensor<7x3xf32>) less (%a, %v, %b, %w) {
    %first = arith.cmpi slt, %a, %b : i32
    tix.yield %first : i1
  }
  func.return %keys, %values : tensor<7x3xi32>, tensor<7x3xf32>
}

// CHECK-LABEL: @long_rows_by_merging
// CHECK: scf.for
func.func @long_rows_by_merging(%x: tensor<131xi64>) -> tensor<131xi64> {
  %e = tix.empty() : tensor<131xi64>
  %sorted = tix.sort(%x : tensor<131xi64>) along 0 outs(%e : tensor<131xi64>) less (%a, %b) {
    %first = arith.cmpi ugt, %a, %b : i64
    tix.yield %first : i1
  }
  func.return %sorted : tensor<131xi64>
}

// CHECK-LABEL: @few_of_many_by_leaders
// CHECK-NOT: scf.for
func.func @few_of_many_by_leaders(%x: tensor<300xi32>) -> tensor<2xi32> {
  %e = tix.empty() : tensor<2xi32>
  %top = tix.sort(%x : tensor<300xi32>) along 0 outs(%e : tensor<2xi32>) less (%a, %b) {
    %first = arith.cmpi sgt, %a, %b : i32
    tix.yield %first : i1
  }
  func.return %top : tensor<2xi32>
}

// CHECK-LABEL: @keeps_a_kernel_that_compares
// CHECK-NEXT: tix.empty
// CHECK-NEXT: arith.constant
// CHECK-NEXT: tix.kernel
func.func @keeps_a_kernel_that_compares(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi1> {
  %e = tix.empty() : tensor<4xi1>
  %c4 = arith.constant 4 : index
  %less = tix.kernel (%i < %c4) outs(%out = %e : tensor<4xi1>) {
    %a = tix.load %x[%i] : tensor<4xi32>
    %b = tix.load %y[%i] : tensor<4xi32>
    %first = arith.cmpi slt, %a, %b : i32
    tix.store %first, %out[%i] : tensor<4xi1>
  }
  func.return %less : tensor<4xi1>
}
