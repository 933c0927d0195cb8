// RUN: opt-tool %s -p 'apply-tuning{choices=0:config=2},tix-to-tile,fit-blocks,choose-configs' | filecheck %s

// CHECK-LABEL: @second_configuration
// CHECK: configs [(B0 = 16, B1 = 16, warps = 4)] attributes
// CHECK-SAME: candidates = {config = array<i64: 0, 1, 2, 3>}
func.func @second_configuration(%y: memref<?x?xf32>, %v: f32) {
  %m = tix.dim %y[0] : memref<?x?xf32>
  %n = tix.dim %y[1] : memref<?x?xf32>
  tix.kernel (%i < %m, %j < %n) lanes [8, 32] {
    tix.store %v, %y[%i, %j] : memref<?x?xf32>
  }
  return
}

// CHECK-LABEL: @keeps_all_without_a_choice
// CHECK: configs [(B0 = 32, B1 = 8, warps = 4), (B0 = 16, B1 = 16, warps = 4), (B0 = 8, B1 = 32, warps = 4)]
// CHECK-SAME: fit B1 to %n
func.func @keeps_all_without_a_choice(%y: memref<?x?xf32>, %v: f32) {
  %m = tix.dim %y[0] : memref<?x?xf32>
  %n = tix.dim %y[1] : memref<?x?xf32>
  tix.kernel (%i < %m, %j < %n) lanes [8, 32] {
    tix.store %v, %y[%i, %j] : memref<?x?xf32>
  }
  return
}
