// RUN: opt-tool %s --peel-borders=target=avx2 | filecheck %s

// CHECK-LABEL: @three_by_three(
// CHECK: tix.for (%{{.*}} < %rows)
// CHECK: scf.if
// CHECK: tix.for (%{{.*}} < %c8) lanes [8]
// CHECK: scf.if
// CHECK: tix.for (%{{.*}} < %c24) lanes [8]
// CHECK-NOT: scf.if
// CHECK: tix.for (%{{.*}} < %c8) lanes [8]
// CHECK: scf.if
// CHECK: tix.for (%{{.*}} < %n) lanes [8]
func.func @three_by_three(%x: memref<5x40xf32>) -> memref<5x40xf32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %rows = arith.constant 5 : index
  %n = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<5x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 8] {
      %sum = tix.reduce (%h < %c3, %w < %c3) identity(%zero : f32) lanes [1, 1] {
        %padded_row = arith.addi %i, %h : index
        %padded_column = arith.addi %j, %w : index
        %row = arith.subi %padded_row, %c1 : index
        %column = arith.subi %padded_column, %c1 : index
        %below_top = arith.cmpi sge, %padded_row, %c1 : index
        %above_bottom = arith.cmpi slt, %row, %rows : index
        %past_left = arith.cmpi sge, %padded_column, %c1 : index
        %before_right = arith.cmpi slt, %column, %n : index
        %in_rows = arith.andi %below_top, %above_bottom : i1
        %in_columns = arith.andi %past_left, %before_right : i1
        %inside = arith.andi %in_rows, %in_columns : i1
        %v = scf.if %inside -> (f32) {
          %element = tix.load %x[%row, %column] : memref<5x40xf32>
          scf.yield %element : f32
        } else {
          scf.yield %zero : f32
        }
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %y[%i, %j] : memref<5x40xf32>
    }
  }
  return %y : memref<5x40xf32>
}

// CHECK-LABEL: @keeps_a_guard_that_no_interior_satisfies(
// CHECK: tix.for (%i < %rows, %j < %n)
// CHECK-NOT: tix.for
func.func @keeps_a_guard_that_no_interior_satisfies(%x: memref<5x40xf32>) -> memref<5x40xf32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %rows = arith.constant 5 : index
  %n = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<5x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 8] {
      %sum = tix.reduce (%h < %c3, %w < %c3) identity(%zero : f32) lanes [1, 1] {
        %padded_row = arith.addi %i, %h : index
        %padded_column = arith.addi %j, %w : index
        %row = arith.subi %padded_row, %c1 : index
        %column = arith.subi %padded_column, %c1 : index
        %phase = arith.remui %padded_column, %c3 : index
        %inside = arith.cmpi sge, %phase, %c1 : index
        %v = scf.if %inside -> (f32) {
          %element = tix.load %x[%i, %j] : memref<5x40xf32>
          scf.yield %element : f32
        } else {
          scf.yield %zero : f32
        }
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %y[%i, %j] : memref<5x40xf32>
    }
  }
  return %y : memref<5x40xf32>
}
