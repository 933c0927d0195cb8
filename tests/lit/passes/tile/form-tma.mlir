// RUN: opt-tool %s --pass-pipeline=form-tma | filecheck %s
// RUN: opt-tool %s --pass-pipeline='form-tma{mode=auto}' | filecheck %s --check-prefix=AUTO

// AUTO-NOT: descriptor

// The descriptor's order is [1, 2, 0], and the load undoes it with its inverse.
// CHECK-LABEL: @load_split
// CHECK: tile.try_descriptors {
// CHECK-NEXT: %[[D:.*]] = tile.descriptor %x + %c0 sizes [%c4, %c24, %c5] strides [%c192, %c8, %c1] : !tile.descriptor<A mod 4 x B x A floordiv 4 x f32>
// CHECK: tile.descriptor_load %[[D]][%c0, %c0, %{{.*}}]
// CHECK: %[[T:.*]] = tile.transpose %{{.*}} [2, 0, 1] : !tile.box<A floordiv 4 x A mod 4 x B x f32>
// CHECK-NEXT: tile.reshape %[[T]] : !tile.block<A x B x f32>
// CHECK: } else {
// CHECK: tile.load %x[%{{.*}}] mask
func.func @load_split(%x: memref<4x24x8xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 16, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %q = tile.apply divui(%i, %c4) : !tile.block<A x index>
    %r = tile.apply remui(%i, %c4) : !tile.block<A x index>
    %v = tile.load %x[%r, %j, %q] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// CHECK-LABEL: @store_split
// CHECK: tile.transpose %{{.*}} [1, 2, 0] : !tile.box<A mod 4 x B x A floordiv 4 x f32>
// CHECK: tile.descriptor_store
func.func @store_split(%x: memref<32x24xf32>) -> memref<4x24x8xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<4x24x8xf32>
  tile.kernel (%p < %c32 by A) configs [(A = 16, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c32 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %q = tile.apply divui(%i, %c4) : !tile.block<A x index>
    %r = tile.apply remui(%i, %c4) : !tile.block<A x index>
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%r, %j, %q]
  }
  return %y : memref<4x24x8xf32>
}

// CHECK-LABEL: @broadcast_and_unit
// CHECK: tile.descriptor %x + %c0 sizes [%c24] strides [%c1] : !tile.descriptor<B x f32>
// CHECK: %[[ROW:.*]] = tile.reshape %{{.*}} : !tile.block<B x f32>
// CHECK-NEXT: tile.broadcast %[[ROW]] : !tile.block<A x B x f32>
func.func @broadcast_and_unit(%x: memref<20x1x24xf32, strided<[0, 7, 1]>>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %v = tile.load %x[%i, %c0, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// CHECK-LABEL: @fill
// CHECK: %[[V:.*]] = tile.reshape %{{.*}} : !tile.block<A x B x f32>
// CHECK-NEXT: tile.apply select(%{{.*}}, %[[V]], %{{.*}})
// CHECK-NEXT: tile.reduce
func.func @fill(%x: memref<20x24xf32>) -> memref<20xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %one = arith.constant 1.0 : f32
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    %terms = tile.pad %v with %one beyond %j : !tile.block<A x B x f32>
    %all = tile.reduce %terms along B : !tile.block<A x f32> merge (%a, %b) {
      %c = arith.mulf %a, %b : f32
      tile.yield %c : f32
    }
    tile.store %all, %y[%i]
  }
  return %y : memref<20xf32>
}

// CHECK-LABEL: @odd_strides
// CHECK-NOT: descriptor
// CHECK: return
func.func @odd_strides(%x: memref<20x25xf32>) -> memref<20x25xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x25xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x25xf32>
}
