// RUN: opt-tool %s --overlap-launches | filecheck %s
// RUN: opt-tool %s --overlap-launches=target=sm_80 | filecheck %s --check-prefix=OLD

// OLD-NOT: tile.await

// CHECK-LABEL: @weights_are_read_ahead(
// CHECK: tile.pointer_store %{{[^,]*}}, %t0
// CHECK: tile.kernel
// CHECK: tile.pointer_load %w
// CHECK: tile.await
// CHECK: tile.pointer_load %t0
// CHECK: tile.pointer_store %{{[^,]*}}, %t2
// CHECK-NOT: tile.pointer_load
// CHECK: tile.await
// CHECK: tile.pointer_load %t2
// CHECK: tile.pointer_load %t0
func.func @weights_are_read_ahead(%x: memref<8x64xf32>, %w: memref<8x64xf32>) -> (memref<8x64xf32>) {
  %n = arith.constant 8 : index
  %t0 = tix.alloc() : memref<8x64xf32>
  %t1 = tix.alloc() : memref<8x64xf32>
  %t2 = tix.alloc() : memref<8x64xf32>
  %t3 = tix.alloc() : memref<8x64xf32>
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %x[%p, %a] : !tile.block<A x f32>
    %u = tile.load %w[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t0[%p, %a]
  }
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %u = tile.load %w[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t1[%p, %a]
  }
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %t1[%p, %a] : !tile.block<A x f32>
    %u = tile.load %w[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t2[%p, %a]
  }
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %t2[%p, %a] : !tile.block<A x f32>
    %u = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t3[%p, %a]
  }
  return %t3 : memref<8x64xf32>
}

// CHECK-LABEL: @keeps_few_launches(
// CHECK-NOT: tile.await
func.func @keeps_few_launches(%x: memref<8x64xf32>, %w: memref<8x64xf32>) -> (memref<8x64xf32>) {
  %n = arith.constant 8 : index
  %t0 = tix.alloc() : memref<8x64xf32>
  %t1 = tix.alloc() : memref<8x64xf32>
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %x[%p, %a] : !tile.block<A x f32>
    %u = tile.load %w[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t0[%p, %a]
  }
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %u = tile.load %w[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t1[%p, %a]
  }
  return %t1 : memref<8x64xf32>
}
