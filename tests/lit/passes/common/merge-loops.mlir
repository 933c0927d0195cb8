// RUN: opt-tool %s --merge-loops | filecheck %s

// CHECK-LABEL: @independent_reductions(
// CHECK: tix.reduce {{.*}} identity(%zero : f32, %ninf : f32)
// CHECK-NOT: tix.reduce
// CHECK: return
func.func @independent_reductions(%x: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %ninf = arith.constant 0xFF800000 : f32
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) {
    %p = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    %q = tix.reduce (%k < %c40) identity(%ninf : f32) {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.maximumf %a, %b : f32
      tix.yield %m : f32
    }
    %v = arith.subf %p, %q : f32
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @keeps_a_pass_that_needs_the_first(
// CHECK: tix.reduce
// CHECK: tix.for
func.func @keeps_a_pass_that_needs_the_first(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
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

// CHECK-LABEL: @scan_and_loop(
// CHECK: tix.scan
// CHECK-NOT: tix.for
func.func @scan_and_loop(%x: tensor<4x40xf32>) -> (tensor<4x40xf32>, tensor<4x40xf32>) {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %z_empty = tix.empty() : tensor<4x40xf32>
  %y, %z = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>, %p = %z_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
    tix.for (%j < %c40) {
      %v = tix.load %x[%i, %j] : tensor<4x40xf32>
      tix.store %v, %p[%i, %j] : tensor<4x40xf32>
    }
  }
  return %y, %z : tensor<4x40xf32>, tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_a_scan_apart_from_a_reduction(
// CHECK: tix.scan
// CHECK: tix.reduce
func.func @keeps_a_scan_apart_from_a_reduction(%x: tensor<4x40xf32>) -> (tensor<4x40xf32>, tensor<4xf32>) {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %z_empty = tix.empty() : tensor<4xf32>
  %y, %z = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>, %p = %z_empty : tensor<4xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
    %sum = tix.reduce (%j < %c40) identity(%zero : f32) {
      %v = tix.load %x[%i, %j] : tensor<4x40xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %sum, %p[%i] : tensor<4xf32>
  }
  return %y, %z : tensor<4x40xf32>, tensor<4xf32>
}
