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

// CHECK-LABEL: @unknown_rows_of_a_product
// CHECK: configs [(B0 = 16, B1 = 64, B2 = 32, warps = 4), (B0 = 32, B1 = 64, B2 = 32, warps = 4), (B0 = 64, B1 = 64, B2 = 32, warps = 8)]
// CHECK-SAME: fit B0 to %m
func.func @unknown_rows_of_a_product(%x: memref<?x64xf32>, %y: memref<?x64xf32>, %w: memref<64x64xf32>) {
  %m = tix.dim %y[0] : memref<?x64xf32>
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  tix.kernel (%i < %m, %j < %c64) lanes [64, 64] attributes {warps = 8} {
    %sum = tix.reduce (%k < %c64) identity(%zero : f32) lanes [32] {
      %a = tix.load %x[%i, %k] : memref<?x64xf32>
      %b = tix.load %w[%k, %j] : memref<64x64xf32>
      %p = arith.mulf %a, %b : f32
      tix.yield %p : f32
    } merge (%s, %t) {
      %u = arith.addf %s, %t : f32
      tix.yield %u : f32
    }
    tix.store %sum, %y[%i, %j] : memref<?x64xf32>
  }
  return
}
