// RUN: opt-tool %s --tune-gpu | filecheck %s

// CHECK-LABEL: @block_and_warps(
// CHECK: tix.kernel ({{.*}}) lanes [1] {{.*}}}, warps = 2 : i64}
// CHECK-NEXT: tix.for (%{{.*}} < %n) lanes [64]
func.func @block_and_warps(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] attributes {number = 0, chosen = {B0 = 64, warps = 2}} {
    tix.for (%j < %n) lanes [16] {
      %v = tix.load %a[%i, %j] : memref<130x70xf32>
      tix.store %v, %y[%i, %j] : memref<130x70xf32>
    }
  }
  return %y : memref<130x70xf32>
}

// CHECK-LABEL: @two_rows(
// CHECK: tix.kernel (%{{.*}} < %rows) lanes [2]
// CHECK-NEXT: tix.for (%{{.*}} < %n) lanes [16]
func.func @two_rows(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] attributes {number = 0, chosen = {rows = 2}} {
    tix.for (%j < %n) lanes [16] {
      %v = tix.load %a[%i, %j] : memref<130x70xf32>
      tix.store %v, %y[%i, %j] : memref<130x70xf32>
    }
  }
  return %y : memref<130x70xf32>
}

// CHECK-LABEL: @keeps_a_kernel_that_is_not_tuned(
// CHECK: tix.kernel (%{{.*}} < %rows) lanes [1] {
// CHECK-NEXT: tix.for (%{{.*}} < %n) lanes [16]
func.func @keeps_a_kernel_that_is_not_tuned(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] {
    tix.for (%j < %n) lanes [16] {
      %v = tix.load %a[%i, %j] : memref<130x70xf32>
      tix.store %v, %y[%i, %j] : memref<130x70xf32>
    }
  }
  return %y : memref<130x70xf32>
}
