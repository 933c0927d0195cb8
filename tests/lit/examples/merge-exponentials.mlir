// RUN: opt-tool %s --load-plugin %S/../../../examples/einsum/merge_exponentials.py --merge-exponentials \
// RUN:   | filecheck %s

// CHECK-LABEL: @merges(
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %a, %b
// CHECK-NEXT: math.exp %[[SUM]]
// CHECK-NEXT: return
func.func @merges(%a: f32, %b: f32) -> f32 {
  %x = math.exp %a : f32
  %y = math.exp %b : f32
  %product = arith.mulf %x, %y : f32
  return %product : f32
}

// CHECK-LABEL: @keeps_a_factor_that_is_needed(
// CHECK: arith.mulf %x, %y
func.func @keeps_a_factor_that_is_needed(%a: f32, %b: f32) -> (f32, f32) {
  %x = math.exp %a : f32
  %y = math.exp %b : f32
  %product = arith.mulf %x, %y : f32
  return %product, %y : f32, f32
}
