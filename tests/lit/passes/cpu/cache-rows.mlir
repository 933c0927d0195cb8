// RUN: opt-tool %s --cache-rows | filecheck %s

// CHECK-LABEL: @in_the_result(
// CHECK: %[[E:.*]] = math.exp
// CHECK-NEXT: tix.store %[[E]], %y
// CHECK: tix.for
// CHECK-NEXT: tix.load %y
// CHECK-NEXT: arith.divf
func.func @in_the_result(%x: memref<4x40xf32>) -> memref<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<4x40xf32>
  tix.kernel (%i < %c4) {
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %e = tix.load %x[%i, %k] : memref<4x40xf32>
      %t = math.exp %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<4x40xf32>
      %t = math.exp %e : f32
      %v = arith.divf %t, %s : f32
      tix.store %v, %y[%i, %j] : memref<4x40xf32>
    }
  }
  return %y : memref<4x40xf32>
}

// CHECK-LABEL: @in_a_buffer_of_its_own(
// CHECK: tix.kernel
// CHECK-NEXT: %[[ROW:.*]] = tix.alloc() : memref<40xf32>
// CHECK: tix.for
// CHECK-NEXT: tix.load %[[ROW]]
func.func @in_a_buffer_of_its_own(%x: memref<4x40xf32>) -> memref<4x40xf64> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<4x40xf64>
  tix.kernel (%i < %c4) {
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %e = tix.load %x[%i, %k] : memref<4x40xf32>
      %t = math.exp %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<4x40xf32>
      %t = math.exp %e : f32
      %v = arith.divf %t, %s : f32
      %w = arith.extf %v : f32 to f64
      tix.store %w, %y[%i, %j] : memref<4x40xf64>
    }
  }
  return %y : memref<4x40xf64>
}

// CHECK-LABEL: @keeps_recomputing_what_is_cheap(
// CHECK-COUNT-2: math.absf
func.func @keeps_recomputing_what_is_cheap(%x: memref<4x40xf32>) -> memref<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<4x40xf32>
  tix.kernel (%i < %c4) {
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %e = tix.load %x[%i, %k] : memref<4x40xf32>
      %t = math.absf %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<4x40xf32>
      %t = math.absf %e : f32
      %v = arith.divf %t, %s : f32
      tix.store %v, %y[%i, %j] : memref<4x40xf32>
    }
  }
  return %y : memref<4x40xf32>
}

// The two loads of %row look alike, but it is rewritten between them.
// CHECK-LABEL: @keeps_rereading_a_buffer_of_the_kernel(
// CHECK-COUNT-2: math.exp
func.func @keeps_rereading_a_buffer_of_the_kernel(%x: memref<4x40xf32>) -> memref<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %y = tix.alloc() : memref<4x40xf32>
  tix.kernel (%i < %c4) {
    %row = tix.alloc() : memref<40xf32>
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<4x40xf32>
      tix.store %e, %row[%j] : memref<40xf32>
    }
    tix.for (%j < %c40) {
      %e = tix.load %row[%j] : memref<40xf32>
      %t = math.exp %e : f32
      tix.store %t, %row[%j] : memref<40xf32>
    }
    tix.for (%j < %c40) {
      %e = tix.load %row[%j] : memref<40xf32>
      %t = math.exp %e : f32
      tix.store %t, %y[%i, %j] : memref<4x40xf32>
    }
  }
  return %y : memref<4x40xf32>
}

// %too may be %y, which is rewritten between the two loads.
// CHECK-LABEL: @keeps_rereading_a_buffer_under_another_name(
// CHECK-COUNT-2: math.exp
func.func @keeps_rereading_a_buffer_under_another_name(%x: memref<4x40xf32>, %holds: i1) -> memref<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %y = tix.alloc() : memref<4x40xf32>
  %too = scf.if %holds -> (memref<4x40xf32>) {
    scf.yield %y : memref<4x40xf32>
  } else {
    scf.yield %x : memref<4x40xf32>
  }
  tix.kernel (%i < %c4) {
    tix.for (%j < %c40) {
      %e = tix.load %too[%i, %j] : memref<4x40xf32>
      %t = math.exp %e : f32
      tix.store %t, %y[%i, %j] : memref<4x40xf32>
    }
    tix.for (%j < %c40) {
      %e = tix.load %too[%i, %j] : memref<4x40xf32>
      %t = math.exp %e : f32
      tix.store %t, %y[%i, %j] : memref<4x40xf32>
    }
  }
  return %y : memref<4x40xf32>
}
