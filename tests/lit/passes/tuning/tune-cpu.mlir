// RUN: opt-tool %s --tune-cpu | filecheck %s

// CHECK-LABEL: @wider_lanes(
// CHECK: candidates = {lanes = array<i64: 16, 32, 8, 64, 4>
// CHECK-NEXT: tix.for (%{{.*}} < %n) lanes [32]
func.func @wider_lanes(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] attributes {number = 0, chosen = {lanes = 32}} {
    tix.for (%j < %n) lanes [16] {
      %v = tix.load %a[%i, %j] : memref<130x70xf32>
      tix.store %v, %y[%i, %j] : memref<130x70xf32>
    }
  }
  return %y : memref<130x70xf32>
}

// CHECK-LABEL: @grouped_tasks(
// CHECK: tix.kernel (%{{.*}} < %c17)
// CHECK: arith.minsi
func.func @grouped_tasks(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] attributes {number = 0, chosen = {task = 8}} {
    tix.for (%j < %n) lanes [16] {
      %v = tix.load %a[%i, %j] : memref<130x70xf32>
      tix.store %v, %y[%i, %j] : memref<130x70xf32>
    }
  }
  return %y : memref<130x70xf32>
}

// CHECK-LABEL: @one_task(
// CHECK: tix.kernel ()
// CHECK-NEXT: tix.for (%{{.*}} < %rows)
func.func @one_task(%a: memref<130x70xf32>) -> memref<130x70xf32> {
  %rows = arith.constant 130 : index
  %n = arith.constant 70 : index
  %y = tix.alloc() : memref<130x70xf32>
  tix.kernel (%i < %rows) lanes [1] attributes {number = 0, chosen = {threads = 0}} {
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
