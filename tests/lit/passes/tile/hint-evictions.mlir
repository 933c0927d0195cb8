// RUN: opt-tool %s --pass-pipeline=hint-evictions | filecheck %s

// Every program reads the weights, and each reads its row of %once only once.
// CHECK-LABEL: @two_passes
// CHECK: tile.load %x[%p, %{{.*}}] evict last :
// CHECK-NEXT: tile.load %weights[%{{.*}}] :
// CHECK: tile.load %x[%p, %{{.*}}] evict first :
// CHECK-NEXT: tile.load %weights[%{{.*}}] :
// CHECK-NEXT: tile.load %once[%p, %{{.*}}] :
func.func @two_passes(%x: memref<?x?xf32>, %once: memref<?x?xf32>, %weights: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  tile.kernel (%p < %n) configs [(A = 8, warps = 1)] {
    scf.for %k = %c0 to %n step %c8 {
      %j = tile.range %k to %n : !tile.block<A x index>
      %a = tile.load %x[%p, %j] : !tile.block<A x f32>
      %b = tile.load %weights[%j] : !tile.block<A x f32>
    }
    scf.for %k = %c0 to %n step %c8 {
      %j = tile.range %k to %n : !tile.block<A x index>
      %a = tile.load %x[%p, %j] : !tile.block<A x f32>
      %b = tile.load %weights[%j] : !tile.block<A x f32>
      %c = tile.load %once[%p, %j] : !tile.block<A x f32>
    }
  }
  return
}
