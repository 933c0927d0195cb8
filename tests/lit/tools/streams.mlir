// Standard input and output, and a file that is both input and output.
// RUN: cat %s | opt-tool - -o - | filecheck %s
// RUN: cp %s %t && opt-tool %t -o %t && filecheck %s < %t
// RUN: opt-tool %s --mlir-print-op-generic --mlir-print-debuginfo | filecheck %s --check-prefix=GENERIC

// CHECK: builtin.module {
// CHECK-NEXT: func.func @negate(%x: f32) -> f32 {
// GENERIC: "arith.negf"(%x) {{.*}} loc("{{.*}}streams.mlir":10:3)
func.func @negate(%x: f32) -> f32 {
  %0 = arith.negf %x : f32
  return %0 : f32
}
