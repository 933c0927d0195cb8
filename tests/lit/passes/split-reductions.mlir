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
