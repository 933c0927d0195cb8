// RUN: opt-tool %s --schedule-cpu=target=avx2 | filecheck %s

// CHECK-LABEL: @flat_work_is_cut_into_tasks(
// CHECK: tix.kernel (%{{.*}} < %c3) {{.*}} lanes [1]
// CHECK: tix.for {{.*}} lanes [16]
func.func @flat_work_is_cut_into_tasks(%x: tensor<10000xf32>) -> tensor<10000xf32> {
  %c10000 = arith.constant 10000 : index
  %r_empty = tix.empty() : tensor<10000xf32>
  %r = tix.kernel (%i < %c10000) outs(%o = %r_empty : tensor<10000xf32>) {
    %e = tix.load %x[%i] : tensor<10000xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i] : tensor<10000xf32>
  }
  return %r : tensor<10000xf32>
}

// CHECK-LABEL: @rows(
// CHECK: tix.kernel {{.*}} lanes [1]
// CHECK-NEXT: tix.reduce {{.*}} lanes [32]
func.func @rows(%x: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) {
    %v = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @columns(
// CHECK: tix.for {{.*}} lanes [{{32|64}}]
// CHECK-NEXT: tix.reduce {{.*}} lanes [1]
func.func @columns(%x: tensor<32x48xf32>) -> tensor<48xf32> {
  %c32 = arith.constant 32 : index
  %c48 = arith.constant 48 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<48xf32>
  %r = tix.kernel (%j < %c48) outs(%o = %r_empty : tensor<48xf32>) {
    %v = tix.reduce (%k < %c32) identity(%zero : f32) {
      %t = tix.load %x[%k, %j] : tensor<32x48xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%j] : tensor<48xf32>
  }
  return %r : tensor<48xf32>
}

// CHECK-LABEL: @transpose(
// CHECK: tix.for {{.*}} lanes [16, 16]
func.func @transpose(%x: tensor<32x48xf32>) -> tensor<48x32xf32> {
  %c32 = arith.constant 32 : index
  %c48 = arith.constant 48 : index
  %r_empty = tix.empty() : tensor<48x32xf32>
  %r = tix.kernel (%i < %c48, %j < %c32) outs(%o = %r_empty : tensor<48x32xf32>) {
    %v = tix.load %x[%j, %i] : tensor<32x48xf32>
    tix.store %v, %o[%i, %j] : tensor<48x32xf32>
  }
  return %r : tensor<48x32xf32>
}

// CHECK-LABEL: @long_sum_in_two_levels(
// CHECK: tix.reduce (%{{.*}} < %c5)
// CHECK: tix.reduce {{.*}} lanes [32]
func.func @long_sum_in_two_levels(%x: tensor<70001xf32>) -> tensor<f32> {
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

// CHECK-LABEL: @keeps_given_lanes(
// CHECK: lanes [2]
func.func @keeps_given_lanes(%x: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) {
    %v = tix.reduce (%k < %c40) identity(%zero : f32) lanes [2] {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
