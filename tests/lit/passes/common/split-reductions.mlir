// RUN: opt-tool %s --split-reductions | filecheck %s

// CHECK-LABEL: @long_sum(
// CHECK: tix.kernel (%{{.*}} < %c5) outs
// CHECK: arith.minsi
// CHECK: tix.reduce
// CHECK: tix.kernel () outs
// CHECK-NEXT: tix.reduce (%{{.*}} < %c5)
func.func @long_sum(%x: tensor<70001xf32>) -> tensor<f32> {
  %c70001 = arith.constant 70001 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<f32>
  %r = tix.kernel () outs(%o = %r_empty : tensor<f32>) {
    %v = tix.reduce (%k < %c70001) identity(%zero : f32) {
      %e = tix.load %x[%k] : tensor<70001xf32>
      %t = math.absf %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[] : tensor<f32>
  }
  return %r : tensor<f32>
}

// CHECK-LABEL: @columns_then_their_use(
// CHECK: tix.empty() : tensor<{{[0-9]+}}x512xf32>
// CHECK-COUNT-3: tix.kernel
func.func @columns_then_their_use(%x: tensor<200x512xf32>) -> tensor<200x512xf32> {
  %c200 = arith.constant 200 : index
  %c512 = arith.constant 512 : index
  %ninf = arith.constant 0xFF800000 : f32
  %r_empty = tix.empty() : tensor<200x512xf32>
  %r = tix.kernel (%j < %c512) outs(%o = %r_empty : tensor<200x512xf32>) {
    %s = tix.reduce (%k < %c200) identity(%ninf : f32) {
      %t = tix.load %x[%k, %j] : tensor<200x512xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.maximumf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%i < %c200) {
      %e = tix.load %x[%i, %j] : tensor<200x512xf32>
      %v = arith.subf %e, %s : f32
      tix.store %v, %o[%i, %j] : tensor<200x512xf32>
    }
  }
  return %r : tensor<200x512xf32>
}

// CHECK-LABEL: @keeps_many_rows(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_many_rows(%x: tensor<64x1024xf32>) -> tensor<64xf32> {
  %c64 = arith.constant 64 : index
  %c1024 = arith.constant 1024 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<64xf32>
  %r = tix.kernel (%i < %c64) outs(%o = %r_empty : tensor<64xf32>) {
    %v = tix.reduce (%k < %c1024) identity(%zero : f32) {
      %t = tix.load %x[%i, %k] : tensor<64x1024xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<64xf32>
  }
  return %r : tensor<64xf32>
}

// CHECK-LABEL: @groups_of_columns(
// CHECK: tix.empty() : tensor<8x4xf32>
// CHECK: tix.reduce (%{{.*}} < %rows, %{{.*}} < %c1)
// CHECK: tix.kernel
// CHECK-NEXT: tix.reduce (%{{.*}} < %c4)
func.func @groups_of_columns(%x: tensor<49x8x4xf32>) -> tensor<8xf32> {
  %groups = arith.constant 8 : index
  %rows = arith.constant 49 : index
  %width = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%g < %groups) outs(%o = %r_empty : tensor<8xf32>) {
    %v = tix.reduce (%i < %rows, %k < %width) identity(%zero : f32) {
      %t = tix.load %x[%i, %g, %k] : tensor<49x8x4xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%g] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @keeps_groups_that_lie_apart(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_groups_that_lie_apart(%x: tensor<8x49x4xf32>) -> tensor<8xf32> {
  %groups = arith.constant 8 : index
  %rows = arith.constant 49 : index
  %width = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%g < %groups) outs(%o = %r_empty : tensor<8xf32>) {
    %v = tix.reduce (%i < %rows, %k < %width) identity(%zero : f32) {
      %t = tix.load %x[%g, %i, %k] : tensor<8x49x4xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%g] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @keeps_a_batch_of_columns_of_unknown_length(
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @keeps_a_batch_of_columns_of_unknown_length(%x: tensor<4x?x32xf32>) -> tensor<4x32xf32> {
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %length = tix.dim %x[1] : tensor<4x?x32xf32>
  %r_empty = tix.empty() : tensor<4x32xf32>
  %r = tix.kernel (%i < %c4, %j < %c32) outs(%o = %r_empty : tensor<4x32xf32>) {
    %v = tix.reduce (%k < %length) identity(%zero : f32) {
      %t = tix.load %x[%i, %k, %j] : tensor<4x?x32xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i, %j] : tensor<4x32xf32>
  }
  return %r : tensor<4x32xf32>
}
