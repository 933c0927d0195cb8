// RUN: opt-tool %s --pass-pipeline=narrow-indices | filecheck %s

// 2047 * 2^20 fits in 32 bits, and 2047 * 2^21 does not.
// CHECK-LABEL: @by_range
// CHECK: tile.kernel (%p : i32 < %c2048)
// CHECK: %lanes = tile.lanes : !tile.block<A x i32>
// CHECK-NEXT: %near = arith.muli %p, %{{.*}} : i32
// CHECK-NEXT: %far = arith.muli %{{.*}}, %large : index
// CHECK-NEXT: tile.pointer_store %v, %y + %near + %far + %lanes
func.func @by_range(%y: memref<?xf32>, %v: f32) {
  %c2048 = arith.constant 2048 : index
  %small = arith.constant 1048576 : index
  %large = arith.constant 2097152 : index
  tile.kernel (%p < %c2048) configs [(A = 8, warps = 1)] {
    %lanes = tile.lanes : !tile.block<A x index>
    %near = arith.muli %p, %small : index
    %far = arith.muli %p, %large : index
    tile.pointer_store %v, %y + %near + %far + %lanes
  }
  return
}

// A loop narrows only if its counter cannot overflow on the last step.
// CHECK-LABEL: @loops
// CHECK: scf.for {{.*}} : i32 {
// CHECK: arith.divsi {{.*}} : i32
// CHECK: scf.for %{{.*}} = %c0 to %most step %c8 {
func.func @loops(%y: memref<?xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c100 = arith.constant 100 : index
  %most = arith.constant 2147483647 : index
  tile.kernel () configs [(warps = 1)] {
    scf.for %k = %c0 to %c100 step %c8 {
      %q = arith.divui %k, %c8 : index
      tile.pointer_store %v, %y + %q
    }
    scf.for %k = %c0 to %most step %c8 {
      tile.pointer_store %v, %y + %k
    }
  }
  return
}
