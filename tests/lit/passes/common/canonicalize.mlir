// RUN: opt-tool %s --canonicalize | filecheck %s

// CHECK-LABEL: @constants_and_identities(
// CHECK-NEXT: %[[C:.*]] = arith.constant 2.500000e-01 : f32
// CHECK-NEXT: %[[R:.*]] = arith.mulf %x, %[[C]]
// CHECK-NEXT: return %[[R]]
func.func @constants_and_identities(%x: f32) -> f32 {
  %one = arith.constant 1.0 : f32
  %ninf = arith.constant 0xFF800000 : f32
  %wide = arith.constant 4.0 : f64
  %four = arith.truncf %wide : f64 to f32
  %0 = arith.mulf %one, %x : f32
  %1 = arith.maximumf %ninf, %0 : f32
  %r = arith.divf %1, %four : f32
  return %r : f32
}

// CHECK-LABEL: @optional_rounding(
// CHECK-NEXT: return %x
func.func @optional_rounding(%x: f32) -> f32 {
  %0 = tix.narrow %x : f32 to bf16
  %r = arith.extf %0 : bf16 to f32
  return %r : f32
}

// CHECK-LABEL: @integers_wrap(
// CHECK-NEXT: arith.constant -56 : i8
func.func @integers_wrap() -> i8 {
  %0 = arith.constant 100 : i8
  %r = arith.addi %0, %0 : i8
  return %r : i8
}

// -0.0 + 0.0 is 0.0, inf * 0.0 is NaN, and 1 / 3 is not exact.
// CHECK-LABEL: @keeps_what_only_looks_neutral(
// CHECK: arith.addf
// CHECK: arith.mulf
// CHECK: arith.divf
func.func @keeps_what_only_looks_neutral(%x: f32) -> (f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %three = arith.constant 3.0 : f32
  %0 = arith.addf %x, %zero : f32
  %1 = arith.mulf %x, %zero : f32
  %2 = arith.divf %x, %three : f32
  return %0, %1, %2 : f32, f32, f32
}

// CHECK-LABEL: @keeps_an_explicit_rounding(
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: arith.extf
func.func @keeps_an_explicit_rounding(%x: f32) -> f32 {
  %0 = arith.truncf %x : f32 to bf16
  %r = arith.extf %0 : bf16 to f32
  return %r : f32
}

// CHECK-LABEL: @converts_from_the_narrow_integer(
// CHECK-NEXT: arith.uitofp %x : i8 to f32
// CHECK-NEXT: arith.sitofp %x : i8 to f32
// CHECK-NEXT: arith.uitofp %flag : i1 to f32
func.func @converts_from_the_narrow_integer(%x: i8, %flag: i1) -> (f32, f32, f32) {
  %unsigned = arith.extui %x : i8 to i64
  %0 = arith.sitofp %unsigned : i64 to f32
  %signed = arith.extsi %x : i8 to i64
  %1 = arith.sitofp %signed : i64 to f32
  %bit = arith.extui %flag : i1 to i64
  %2 = arith.sitofp %bit : i64 to f32
  return %0, %1, %2 : f32, f32, f32
}

// CHECK-LABEL: @keeps_a_rounding_that_another_use_sees(
// CHECK: arith.extf
func.func @keeps_a_rounding_that_another_use_sees(%x: f32) -> (f32, bf16) {
  %half = tix.narrow %x : f32 to bf16
  %r = arith.extf %half : bf16 to f32
  return %r, %half : f32, bf16
}

// CHECK-LABEL: @keeps_a_math_function_of_a_constant(
// CHECK: math.exp
func.func @keeps_a_math_function_of_a_constant() -> f32 {
  %c = arith.constant 0.3 : f32
  %r = math.exp %c : f32
  return %r : f32
}
