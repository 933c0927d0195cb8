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

// CHECK-LABEL: @scan_along_rows(
// CHECK: tix.kernel (%i < %c4) {{.*}} lanes [1]
// CHECK-NEXT: tix.scan {{.*}} lanes [32]
func.func @scan_along_rows(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @scan_down_few_columns(
// CHECK: tix.for {{.*}} lanes [16]
// CHECK-NEXT: tix.scan {{.*}} lanes [1]
func.func @scan_down_few_columns(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%j < %c40) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c4) {
      %v = tix.load %x[%k, %j] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%k, %j] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @scan_down_strips(
// CHECK: tix.kernel (%{{[a-z0-9_]+}} < %c2{{[a-z0-9_]*}})
// CHECK: tix.alloc() : memref<256xf64>
// CHECK: scf.for
// CHECK: tix.for {{.*}} lanes [8]
// CHECK-NOT: tix.prefix
func.func @scan_down_strips(%x: tensor<70x512xf32>) -> tensor<70x512xf32> {
  %c70 = arith.constant 70 : index
  %c512 = arith.constant 512 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<70x512xf32>
  %y = tix.kernel (%j < %c512) outs(%o = %y_empty : tensor<70x512xf32>) {
    tix.scan (%k < %c70) {
      %v = tix.load %x[%k, %j] : tensor<70x512xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%k, %j] : tensor<70x512xf32>
    }
  }
  return %y : tensor<70x512xf32>
}

// CHECK-LABEL: @scatter_of_rows(
// CHECK: tix.kernel (%{{[a-z0-9_]+}} < %c4{{[a-z0-9_]*}})
// CHECK-NEXT: tix.for (%{{[a-z0-9_]+}} < %c9) lanes [1]
// CHECK: tix.for (%{{[a-z0-9_]+}} < %c128) lanes [16]
func.func @scatter_of_rows(%x: tensor<4x512xf32>, %ids: tensor<9xindex>, %u: tensor<9x512xf32>) -> tensor<4x512xf32> {
  %c4 = arith.constant 4 : index
  %c9 = arith.constant 9 : index
  %c512 = arith.constant 512 : index
  %y = tix.kernel (%i < %c9, %j < %c512) outs(%o = %x : tensor<4x512xf32>) {
    %id = tix.load %ids[%i] : tensor<9xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %u[%i, %j] : tensor<9x512xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x512xf32>
  }
  return %y : tensor<4x512xf32>
}

// CHECK-LABEL: @scatter_that_may_collide_everywhere(
// CHECK: tix.kernel ()
// CHECK-NEXT: tix.for {{.*}} lanes [1, 1]
func.func @scatter_that_may_collide_everywhere(%x: tensor<4xf32>, %ids: tensor<4x40xindex>, %u: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %y = tix.kernel (%j < %c40, %i < %c4) outs(%o = %x : tensor<4xf32>) {
    %id = tix.load %ids[%i, %j] : tensor<4x40xindex>
    %at = tix.check %id < %c4, "bad id"
    %v = tix.load %u[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%at] : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @rows_of_unknown_length_share_a_task(
// CHECK: tix.kernel
// CHECK: tix.for {{.*}} lanes [1]
// CHECK: tix.for {{.*}} lanes [16]
func.func @rows_of_unknown_length_share_a_task(%x: memref<?x?xf32>) -> memref<?x?xf32> {
  %rows = tix.dim %x[0] : memref<?x?xf32>
  %n = tix.dim %x[1] : memref<?x?xf32>
  %y = tix.alloc(%rows, %n) : memref<?x?xf32>
  tix.kernel (%i < %rows, %j < %n) {
    %v = tix.load %x[%i, %j] : memref<?x?xf32>
    tix.store %v, %y[%i, %j] : memref<?x?xf32>
  }
  return %y : memref<?x?xf32>
}

// CHECK-LABEL: @short_rows_are_read_in_order(
// CHECK: tix.kernel (%{{.*}} < %tokens, %{{.*}} < %heads)
func.func @short_rows_are_read_in_order(%x: memref<20x4x16xf32>) -> memref<4x20x16xf32> {
  %heads = arith.constant 4 : index
  %tokens = arith.constant 20 : index
  %n = arith.constant 16 : index
  %y = tix.alloc() : memref<4x20x16xf32>
  tix.kernel (%h < %heads, %t < %tokens, %j < %n) {
    %v = tix.load %x[%t, %h, %j] : memref<20x4x16xf32>
    tix.store %v, %y[%h, %t, %j] : memref<4x20x16xf32>
  }
  return %y : memref<4x20x16xf32>
}

// CHECK-LABEL: @running_product(
// CHECK: tix.scan {{.*}} lanes [1] {
func.func @running_product(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %one = arith.constant 1.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%one) merge (%a, %b) {
        %m = arith.mulf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}
