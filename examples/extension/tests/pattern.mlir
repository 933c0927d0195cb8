// RUN: opt-tool %s --canonicalize --check-each-pass | filecheck %s

// CHECK-LABEL: @written_out
// CHECK-NEXT: toy.softsign %x
// CHECK-NEXT: func.return
func.func @written_out(%x: f32) -> f32 {
  %one = arith.constant 1.0 : f32
  %size = math.absf %x : f32
  %sum = arith.addf %size, %one : f32
  %y = arith.divf %x, %sum : f32
  func.return %y : f32
}

// CHECK-LABEL: @near_miss
// CHECK: arith.divf
func.func @near_miss(%x: f32) -> f32 {
  %two = arith.constant 2.0 : f32
  %size = math.absf %x : f32
  %sum = arith.addf %size, %two : f32
  %y = arith.divf %x, %sum : f32
  func.return %y : f32
}
