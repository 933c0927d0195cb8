// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: @on_tensors
// CHECK: tix.call @same(%x : tensor<?xf32>) outs(%e : tensor<?xf32>) -> tensor<?xf32>
// CHECK: tix.library "copy"(%y : tensor<?xf32>) outs(%e : tensor<?xf32>) allocates own @same -> tensor<?xf32>
// CHECK: tix.library "log"(%z, %n : tensor<?xf32>, index) retains
func.func @on_tensors(%x: tensor<?xf32>) {
  %n = tix.dim %x[0] : tensor<?xf32>
  %e = tix.empty(%n) : tensor<?xf32>
  %y = tix.call @same(%x : tensor<?xf32>) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %z = tix.library "copy"(%y : tensor<?xf32>) outs(%e : tensor<?xf32>) allocates own @same -> tensor<?xf32>
  tix.library "log"(%z, %n : tensor<?xf32>, index) retains
  return
}

func.func private @same(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// CHECK-LABEL: @planned
// CHECK: tix.alloc() {slot = 0 : i64}
// CHECK: tix.alloc() {adopted}
// CHECK: tix.free %b : memref<4xf32>
func.func @planned() {
  %a = tix.alloc() {slot = 0} : memref<4xf32>
  %b = tix.alloc() {adopted} : memref<4xf32>
  tix.library "fill"(%a : memref<4xf32>) outs(%b : memref<4xf32>) allocates
  tix.free %b : memref<4xf32>
  return
}
