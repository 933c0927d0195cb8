// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: @recurrence
// CHECK: tix.scan (%k < %n) lanes [8] {
// CHECK: %p, %h = tix.prefix(%a : f32, %b : f32) along %k identity(%one, %zero) merge (%a0, %b0, %a1, %b1) {
// CHECK: tix.yield %a2, %b2 : f32, f32
func.func @recurrence(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %one = arith.constant 1.0 : f32
  %zero = arith.constant 0.0 : f32
  tix.kernel () {
    tix.scan (%k < %n) lanes [8] {
      %a = tix.load %x[%k] : memref<?xf32>
      %b = arith.negf %a : f32
      %p, %h = tix.prefix(%a : f32, %b : f32) along %k identity(%one, %zero) merge (%a0, %b0, %a1, %b1) {
        %a2 = arith.mulf %a0, %a1 : f32
        %b2 = math.fma %a1, %b0, %b1 : f32
        tix.yield %a2, %b2 : f32, f32
      }
      tix.store %h, %y[%k] : memref<?xf32>
    }
  }
  return
}

// CHECK-LABEL: @scatters
// CHECK: tix.scatter addf %v, %sums[%row] : tensor<4xf32>
// CHECK-NEXT: tix.scatter %v, %latest[%row] : tensor<4xf32>
func.func @scatters(%x: tensor<4xf32>, %n: index, %v: f32, %row: index) {
  %s, %l = tix.kernel (%i < %n) outs(%sums = %x : tensor<4xf32>, %latest = %x : tensor<4xf32>) {
    tix.scatter addf %v, %sums[%row] : tensor<4xf32>
    tix.scatter %v, %latest[%row] : tensor<4xf32>
  }
  return
}
