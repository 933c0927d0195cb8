// RUN: opt-tool %s --cse | filecheck %s

// CHECK-LABEL: @commutative_and_dead
// CHECK-NEXT: %[[SUM:.*]] = arith.addf
// CHECK-NEXT: arith.mulf %[[SUM]], %[[SUM]]
// CHECK-NEXT: return
func.func @commutative_and_dead(%a: f32, %b: f32) -> f32 {
  %0 = arith.addf %a, %b : f32
  %1 = arith.addf %b, %a : f32
  %dead = math.exp %0 : f32
  %dead_too = math.exp %dead : f32
  %2 = arith.mulf %0, %1 : f32
  return %2 : f32
}

// CHECK-LABEL: @keeps_operand_order_and_signed_zeros
// CHECK-COUNT-2: arith.constant
// CHECK-COUNT-2: arith.subf
func.func @keeps_operand_order_and_signed_zeros(%a: f32, %b: f32) -> (f32, f32, f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %0 = arith.subf %a, %b : f32
  %1 = arith.subf %b, %a : f32
  return %0, %1, %plus, %minus : f32, f32, f32, f32
}

// CHECK-LABEL: @inner_reuses_outer
// CHECK-NEXT: %[[OUTER:.*]] = math.exp
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %[[OUTER]]
func.func @inner_reuses_outer(%c: i1, %a: f32) -> (f32, f32) {
  %0 = math.exp %a : f32
  %1 = scf.if %c -> f32 {
    %2 = math.exp %a : f32
    scf.yield %2 : f32
  } else {
    scf.yield %a : f32
  }
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @keeps_inner_values_inside
// CHECK-COUNT-3: math.exp
func.func @keeps_inner_values_inside(%c: i1, %a: f32) -> (f32, f32) {
  %0 = scf.if %c -> f32 {
    %1 = math.exp %a : f32
    scf.yield %1 : f32
  } else {
    %2 = math.exp %a : f32
    scf.yield %2 : f32
  }
  %3 = math.exp %a : f32
  return %0, %3 : f32, f32
}

// CHECK-LABEL: @keeps_regions_that_differ_in_types
// CHECK-COUNT-2: scf.if
func.func @keeps_regions_that_differ_in_types(%c: i1, %a: f32) -> (f32, f32) {
  %0 = scf.if %c -> f32 {
    %h = arith.truncf %a : f32 to f16
    %w = arith.extf %h : f16 to f32
    scf.yield %w : f32
  } else {
    scf.yield %a : f32
  }
  %1 = scf.if %c -> f32 {
    %h = arith.truncf %a : f32 to bf16
    %w = arith.extf %h : bf16 to f32
    scf.yield %w : f32
  } else {
    scf.yield %a : f32
  }
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @wraps_and_checks
// CHECK: arith.select
// CHECK-NEXT: %[[ROW:.*]] = tix.check
// CHECK-NEXT: tix.load %{{.*}}[%[[ROW]]]
// CHECK-NEXT: tix.load %{{.*}}[%[[ROW]]]
// CHECK-NEXT: arith.addf
func.func @wraps_and_checks(%ids: tensor<5xindex>, %x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<5xf32> {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %e = tix.empty() : tensor<5xf32>
  %r = tix.kernel (%i < %c5) outs(%o = %e : tensor<5xf32>) {
    %id = tix.load %ids[%i] : tensor<5xindex>
    %n0 = arith.cmpi slt, %id, %c0 : index
    %s0 = arith.addi %id, %c8 : index
    %w0 = arith.select %n0, %s0, %id : index
    %p0 = tix.check %w0 < %c8, "bad id for x"
    %a = tix.load %x[%p0] : tensor<8xf32>
    %n1 = arith.cmpi slt, %id, %c0 : index
    %s1 = arith.addi %c8, %id : index
    %w1 = arith.select %n1, %s1, %id : index
    %p1 = tix.check %w1 < %c8, "bad id for y"
    %b = tix.load %y[%p1] : tensor<8xf32>
    %v = arith.addf %a, %b : f32
    tix.store %v, %o[%i] : tensor<5xf32>
  }
  return %r : tensor<5xf32>
}

// CHECK-LABEL: @keeps_unused_checks_of_other_bounds
// CHECK-COUNT-2: tix.check
func.func @keeps_unused_checks_of_other_bounds(%ids: tensor<index>) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  tix.kernel () {
    %id = tix.load %ids[] : tensor<index>
    %0 = tix.check %id < %c8, "bad id"
    %1 = tix.check %id < %c1, "bad id"
  }
  return
}

// CHECK-LABEL: @loads_across_a_store_to_a_new_buffer
// CHECK: %[[V:.*]] = tix.load
// CHECK-NEXT: tix.store %[[V]]
// CHECK-NEXT: tix.store %[[V]]
func.func @loads_across_a_store_to_a_new_buffer(%x: memref<f32>) -> (memref<f32>, memref<f32>) {
  %y = tix.alloc() : memref<f32>
  %z = tix.alloc() : memref<f32>
  tix.kernel () {
    %0 = tix.load %x[] : memref<f32>
    tix.store %0, %y[] : memref<f32>
    %1 = tix.load %x[] : memref<f32>
    tix.store %1, %z[] : memref<f32>
  }
  return %y, %z : memref<f32>, memref<f32>
}

// Two arguments may be the same buffer.
// CHECK-LABEL: @keeps_loads_across_a_store_that_may_alias
// CHECK-COUNT-2: tix.load
func.func @keeps_loads_across_a_store_that_may_alias(%x: memref<f32>, %y: memref<f32>) -> memref<f32> {
  %z = tix.alloc() : memref<f32>
  tix.kernel () {
    %0 = tix.load %x[] : memref<f32>
    %1 = arith.negf %0 : f32
    tix.store %1, %y[] : memref<f32>
    %2 = tix.load %x[] : memref<f32>
    tix.store %2, %z[] : memref<f32>
  }
  return %z : memref<f32>
}

// CHECK-LABEL: @keeps_a_load_that_the_last_iteration_overwrote
// CHECK: scf.for
// CHECK-NEXT: tix.load
func.func @keeps_a_load_that_the_last_iteration_overwrote(%x: memref<f32>) -> memref<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = tix.alloc() : memref<f32>
  tix.kernel () {
    %v = tix.load %x[] : memref<f32>
    tix.store %v, %y[] : memref<f32>
    %first = tix.load %y[] : memref<f32>
    scf.for %k = %c0 to %c3 step %c1 {
      %now = tix.load %y[] : memref<f32>
      %sum = arith.addf %now, %first : f32
      tix.store %sum, %y[] : memref<f32>
    }
  }
  return %y : memref<f32>
}

// CHECK-LABEL: @unused_value_of_a_prefix(
// CHECK: tix.prefix(%v : f32) along
func.func @unused_value_of_a_prefix(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %unused, %s = tix.prefix(%v : f32, %v : f32) along %k identity(%zero, %zero) merge (%a, %b, %c, %d) {
        %first = arith.addf %a, %c : f32
        %second = arith.addf %b, %d : f32
        tix.yield %first, %second : f32, f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}
