// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: @on_tensors
// CHECK: %n = tix.dim %x[1] : tensor<4x?xf32>
// CHECK: %e = tix.empty(%n) : tensor<4x?xf32>
// CHECK: %r = tix.kernel (%i < %c4) outs(%o = %e : tensor<4x?xf32>) lanes [1] attributes {note = "rows"} {
// CHECK-NEXT: %s = tix.reduce (%k < %n) identity(%zero : f32) lanes [8] {
// CHECK-NEXT: %t = tix.load %x[%i, %k] : tensor<4x?xf32>
// CHECK-NEXT: tix.yield %t : f32
// CHECK-NEXT: } merge (%a, %b) {
// CHECK: tix.for (%j < %n) {
// CHECK-NEXT: %v = tix.silu %s : f32
// CHECK-NEXT: tix.store %v, %o[%i, %j] : tensor<4x?xf32>
func.func @on_tensors(%x: tensor<4x?xf32>) -> tensor<4x?xf32> {
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  %n = tix.dim %x[1] : tensor<4x?xf32>
  %e = tix.empty(%n) : tensor<4x?xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %e : tensor<4x?xf32>) lanes [1] attributes {note = "rows"} {
    %s = tix.reduce (%k < %n) identity(%zero : f32) lanes [8] {
      %t = tix.load %x[%i, %k] : tensor<4x?xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %n) {
      %v = tix.silu %s : f32
      tix.store %v, %o[%i, %j] : tensor<4x?xf32>
    }
  }
  return %r : tensor<4x?xf32>
}

// CHECK-LABEL: @on_buffers
// CHECK: %step = tix.stride %x[0] : memref<?xindex, strided<[?]>>
// CHECK: %w = tix.constant dense<[1.000000e+00, 0xFF800000]> : tensor<2xf32> -> memref<2xf32>
// CHECK: %y = tix.alloc() : memref<bf16>
// CHECK: tix.kernel () {
// CHECK: %p = tix.check %step < %c2, "a \22bad\22 id"
// CHECK: %h = tix.narrow %v : f32 to bf16
func.func @on_buffers(%x: memref<?xindex, strided<[?]>>) -> memref<bf16> {
  %c2 = arith.constant 2 : index
  %step = tix.stride %x[0] : memref<?xindex, strided<[?]>>
  %w = tix.constant dense<[1.0, 0xFF800000]> : tensor<2xf32> -> memref<2xf32>
  %y = tix.alloc() : memref<bf16>
  tix.kernel () {
    %p = tix.check %step < %c2, "a \"bad\" id"
    %v = tix.load %w[%p] : memref<2xf32>
    %h = tix.narrow %v : f32 to bf16
    tix.store %h, %y[] : memref<bf16>
  }
  return %y : memref<bf16>
}
