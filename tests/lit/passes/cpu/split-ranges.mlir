// RUN: opt-tool %s --split-ranges | filecheck %s

// CHECK-LABEL: @concatenation(
// CHECK: tix.for (%{{.*}} < %c19) lanes [16]
// CHECK-NOT: scf.if
// CHECK: tix.for (%{{.*}} < %c21) lanes [16]
// CHECK-NOT: scf.if
// CHECK: return
func.func @concatenation(%a: memref<3x19xf32>, %b: memref<3x21xf32>) -> memref<3x40xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 3 : index
  %m = arith.constant 19 : index
  %n = arith.constant 40 : index
  %y = tix.alloc() : memref<3x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %first = arith.cmpi slt, %j, %m : index
      %v = scf.if %first -> (f32) {
        %e = tix.load %a[%i, %j] : memref<3x19xf32>
        scf.yield %e : f32
      } else {
        %k = arith.subi %j, %m : index
        %e = tix.load %b[%i, %k] : memref<3x21xf32>
        scf.yield %e : f32
      }
      tix.store %v, %y[%i, %j] : memref<3x40xf32>
    }
  }
  return %y : memref<3x40xf32>
}

// CHECK-LABEL: @dynamic_sizes(
// CHECK-NOT: scf.if
// CHECK: return
func.func @dynamic_sizes(%a: memref<3x?xf32>, %b: memref<3x?xf32>) -> memref<3x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 3 : index
  %m = tix.dim %a[1] : memref<3x?xf32>
  %rest = tix.dim %b[1] : memref<3x?xf32>
  %n = arith.addi %m, %rest : index
  %y = tix.alloc(%n) : memref<3x?xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %first = arith.cmpi slt, %j, %m : index
      %v = scf.if %first -> (f32) {
        %e = tix.load %a[%i, %j] : memref<3x?xf32>
        scf.yield %e : f32
      } else {
        %k = arith.subi %j, %m : index
        %e = tix.load %b[%i, %k] : memref<3x?xf32>
        scf.yield %e : f32
      }
      tix.store %v, %y[%i, %j] : memref<3x?xf32>
    }
  }
  return %y : memref<3x?xf32>
}

// CHECK-LABEL: @reflection_and_clamp(
// CHECK-NOT: math.absi
// CHECK-NOT: arith.minsi
// CHECK: return
func.func @reflection_and_clamp(%a: memref<3x30xf32>) -> memref<3x40xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 3 : index
  %pad = arith.constant 4 : index
  %last = arith.constant 29 : index
  %n = arith.constant 40 : index
  %y = tix.alloc() : memref<3x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %shifted = arith.subi %j, %pad : index
      %mirrored = math.absi %shifted : index
      %k = arith.minsi %mirrored, %last : index
      %v = tix.load %a[%i, %k] : memref<3x30xf32>
      tix.store %v, %y[%i, %j] : memref<3x40xf32>
    }
  }
  return %y : memref<3x40xf32>
}

// CHECK-LABEL: @keeps_a_short_row(
// CHECK: scf.if
func.func @keeps_a_short_row(%a: memref<3x5xf32>, %b: memref<3x7xf32>) -> memref<3x12xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 3 : index
  %m = arith.constant 5 : index
  %n = arith.constant 12 : index
  %y = tix.alloc() : memref<3x12xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %first = arith.cmpi slt, %j, %m : index
      %v = scf.if %first -> (f32) {
        %e = tix.load %a[%i, %j] : memref<3x5xf32>
        scf.yield %e : f32
      } else {
        %k = arith.subi %j, %m : index
        %e = tix.load %b[%i, %k] : memref<3x7xf32>
        scf.yield %e : f32
      }
      tix.store %v, %y[%i, %j] : memref<3x12xf32>
    }
  }
  return %y : memref<3x12xf32>
}

// CHECK-LABEL: @keeps_a_bound_that_changes_along_the_row(
// CHECK: arith.minsi
func.func @keeps_a_bound_that_changes_along_the_row(%a: memref<3x40xf32>, %ids: memref<40xi8>) -> memref<3x40xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 3 : index
  %n = arith.constant 40 : index
  %y = tix.alloc() : memref<3x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %id = tix.load %ids[%j] : memref<40xi8>
      %bound = arith.index_castui %id : i8 to index
      %k = arith.minsi %j, %bound : index
      %v = tix.load %a[%i, %k] : memref<3x40xf32>
      tix.store %v, %y[%i, %j] : memref<3x40xf32>
    }
  }
  return %y : memref<3x40xf32>
}

// CHECK-LABEL: @rotation(
// CHECK: tix.for (%{{.*}} < %c33) lanes [16]
// CHECK-NOT: arith.rem
// CHECK: tix.for (%{{.*}} < %c7) lanes [16]
// CHECK-NOT: arith.rem
// CHECK: return
func.func @rotation(%a: memref<3x40xf32>) -> memref<3x40xf32> {
  %rows = arith.constant 3 : index
  %shift = arith.constant 7 : index
  %n = arith.constant 40 : index
  %y = tix.alloc() : memref<3x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %shifted = arith.addi %j, %shift : index
      %k = arith.remsi %shifted, %n : index
      %v = tix.load %a[%i, %k] : memref<3x40xf32>
      tix.store %v, %y[%i, %j] : memref<3x40xf32>
    }
  }
  return %y : memref<3x40xf32>
}

// CHECK-LABEL: @keeps_an_index_that_wraps_twice(
// CHECK: arith.remui
func.func @keeps_an_index_that_wraps_twice(%a: memref<3x19xf32>) -> memref<3x40xf32> {
  %rows = arith.constant 3 : index
  %m = arith.constant 19 : index
  %n = arith.constant 40 : index
  %y = tix.alloc() : memref<3x40xf32>
  tix.kernel () {
    tix.for (%i < %rows, %j < %n) lanes [1, 16] {
      %k = arith.remui %j, %m : index
      %v = tix.load %a[%i, %k] : memref<3x19xf32>
      tix.store %v, %y[%i, %j] : memref<3x40xf32>
    }
  }
  return %y : memref<3x40xf32>
}
