// RUN: opt-tool %s --symbol-dce | filecheck %s

// CHECK-NOT: @unused
func.func private @unused_caller(%x: f32) -> f32 {
  %y = func.call @unused_callee(%x) : (f32) -> f32
  func.return %y : f32
}
func.func private @unused_callee(%x: f32) -> f32 {
  func.return %x : f32
}

// CHECK: func.func private @inner
func.func private @inner(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  func.return %y : f32
}
// CHECK: func.func private @outer
func.func private @outer(%x: f32) -> f32 {
  %y = func.call @inner(%x) : (f32) -> f32
  func.return %y : f32
}
// CHECK: func.func @main
func.func @main(%x: f32) -> f32 {
  %y = func.call @outer(%x) : (f32) -> f32
  func.return %y : f32
}
