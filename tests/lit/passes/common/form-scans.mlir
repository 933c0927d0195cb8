// RUN: opt-tool %s --form-scans | filecheck %s

// CHECK-LABEL: @forward(
// CHECK: tix.kernel ()
// CHECK-NEXT: tix.scan (%{{[a-z0-9_]+}} < %c9)
// CHECK: tix.prefix
// CHECK-NOT: arith.select
func.func @forward(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant -0.0 : f32
  %identity = arith.constant -0.0 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi sge, %j, %c8 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c8 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @backward(
// CHECK: tix.scan (%[[K:[a-z0-9_]+]] < %c9)
// CHECK: arith.subi %{{[a-z0-9_]+}}, %[[K]]
// CHECK: tix.prefix
func.func @backward(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant 0xFF800000 : f32
  %identity = arith.constant 0xFF800000 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi slt, %j, %c9 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c0 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.maximumf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @padding_that_counts(
// CHECK: tix.prefix
// CHECK: arith.sitofp
// CHECK: arith.select
func.func @padding_that_counts(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant 0.5 : f32
  %identity = arith.constant -0.0 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi sge, %j, %c8 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c8 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @keeps_a_short_window(
// CHECK: tix.reduce
func.func @keeps_a_short_window(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c16 = arith.constant 16 : index
  %pad = arith.constant -0.0 : f32
  %identity = arith.constant -0.0 : f32
  %p_empty = tix.empty() : tensor<16xf32>
  %p = tix.kernel (%j < %c16) outs(%o = %p_empty : tensor<16xf32>) {
    %inside = arith.cmpi sge, %j, %c7 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c7 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<16xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c8) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<16xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @keeps_a_window_that_drops_an_element(
// CHECK: tix.reduce
func.func @keeps_a_window_that_drops_an_element(%x: tensor<10xf32>) -> tensor<9xf32> {
  %c7 = arith.constant 7 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant -0.0 : f32
  %identity = arith.constant -0.0 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi sge, %j, %c7 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c7 : index
      %v = tix.load %x[%at] : tensor<10xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @keeps_a_weighted_window(
// CHECK: tix.reduce
func.func @keeps_a_weighted_window(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant -0.0 : f32
  %identity = arith.constant -0.0 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi sge, %j, %c8 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c8 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      %weight = tix.load %x[%k] : tensor<9xf32>
      %term = arith.mulf %v, %weight : f32
      tix.yield %term : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}

// CHECK-LABEL: @keeps_a_product_of_padding(
// CHECK: tix.reduce
func.func @keeps_a_product_of_padding(%x: tensor<9xf32>) -> tensor<9xf32> {
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c17 = arith.constant 17 : index
  %pad = arith.constant 2.0 : f32
  %identity = arith.constant 1.0 : f32
  %p_empty = tix.empty() : tensor<17xf32>
  %p = tix.kernel (%j < %c17) outs(%o = %p_empty : tensor<17xf32>) {
    %inside = arith.cmpi sge, %j, %c8 : index
    %w = scf.if %inside -> f32 {
      %at = arith.subi %j, %c8 : index
      %v = tix.load %x[%at] : tensor<9xf32>
      scf.yield %v : f32
    } else {
      scf.yield %pad : f32
    }
    tix.store %w, %o[%j] : tensor<17xf32>
  }
  %y_empty = tix.empty() : tensor<9xf32>
  %y = tix.kernel (%j < %c9) outs(%o = %y_empty : tensor<9xf32>) {
    %total = tix.reduce (%k < %c9) identity(%identity : f32) {
      %at = arith.addi %j, %k : index
      %v = tix.load %p[%at] : tensor<17xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.mulf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %total, %o[%j] : tensor<9xf32>
  }
  return %y : tensor<9xf32>
}
