// RUN: opt-tool %s --pass-pipeline=tix-to-tile,fit-blocks | filecheck %s

// CHECK-LABEL: @unknown_row
// CHECK: configs [(B0 = 32, B1 = 8, warps = 4), (B0 = 16, B1 = 16, warps = 4), (B0 = 8, B1 = 32, warps = 4)]
// CHECK-SAME: fit B1 to %n
func.func @unknown_row(%y: memref<?x?xf32>, %v: f32) {
  %m = tix.dim %y[0] : memref<?x?xf32>
  %n = tix.dim %y[1] : memref<?x?xf32>
  tix.kernel (%i < %m, %j < %n) lanes [8, 32] {
    tix.store %v, %y[%i, %j] : memref<?x?xf32>
  }
  return
}

// CHECK-LABEL: @known_row
// CHECK: configs [(B0 = 8, B1 = 32, warps = 4)] {
func.func @known_row(%y: memref<?x100xf32>, %v: f32) {
  %m = tix.dim %y[0] : memref<?x100xf32>
  %n = arith.constant 100 : index
  tix.kernel (%i < %m, %j < %n) lanes [8, 32] {
    tix.store %v, %y[%i, %j] : memref<?x100xf32>
  }
  return
}
