// RUN: opt-tool %s --join-launches | filecheck %s

// CHECK-LABEL: @siblings(
// CHECK: tile.kernel (%{{.*}} < %n)
// CHECK: tile.kernel (%{{.*}} < %c24)
// CHECK: scf.if
// CHECK-COUNT-3: tile.pointer_store
// CHECK-NOT: tile.kernel
func.func @siblings(%x: memref<8x64xf32>, %w: memref<8x64xf32>) -> (memref<8x64xf32>, memref<8x64xf32>, memref<8x64xf32>) {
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
    %v = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %u = tile.load %x[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t2[%p, %a]
  }
  tile.kernel (%p < %n) configs [(A = 64, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %v = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %u = tile.load %t0[%p, %a] : !tile.block<A x f32>
    %r = tile.apply mulf(%v, %u) : !tile.block<A x f32>
    tile.store %r, %t3[%p, %a]
  }
  return %t1, %t2, %t3 : memref<8x64xf32>, memref<8x64xf32>, memref<8x64xf32>
}

// CHECK-LABEL: @keeps_a_chain(
// CHECK-COUNT-4: tile.kernel (%{{.*}} < %n)
func.func @keeps_a_chain(%x: memref<8x64xf32>, %w: memref<8x64xf32>) -> (memref<8x64xf32>) {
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
