// RUN: opt-tool %s --form-block-specs --legalize-tpu | filecheck %s

// B0 is the first block and lies on the last axis. B1 is the whole of its axis, and B2 is on a leading one.
// CHECK-LABEL: func @by_map
// CHECK: cf.assert %{{.*}}, "a size exceeds 2^30
// CHECK: configs [(B0 = 128, B1 = 4, B2 = 2, warps = 4)] attributes {narrow}
func.func @by_map(%y: memref<2x4x?xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  %n = tix.dim %y[2] : memref<2x4x?xf32>
  tile.kernel (%p < %n by B0) configs [(B0 = 16, B1 = 4, B2 = 2, warps = 4)] {
    %size = tile.block_size "B0" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %n : !tile.block<B0 x index>
    %j = tile.range %c0 to %c4 : !tile.block<B1 x index>
    %k = tile.range %c0 to %c2 : !tile.block<B2 x index>
    tile.store %one, %y[%k, %j, %i]
  }
  return
}

// CHECK-LABEL: func @scalar_last
// CHECK: pallas.ref update blocks %y[B0, 1 by 0] order [1, -1, 0]
// CHECK: configs [(B0 = 128, warps = 4)]
func.func @scalar_last(%y: memref<5x3xf32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %one = arith.constant 1.0 : f32
  tile.kernel (%p < %c3) configs [(B0 = 8, warps = 4)] {
    %i = tile.range %c0 to %c5 : !tile.block<B0 x index>
    tile.store %one, %y[%i, %p]
  }
  return
}

// The result shows where each tile starts, and it has 64 bits.
// CHECK-LABEL: func @fixed
// CHECK: pallas.ref update blocks %y[B0 by 0] order [0, -1, -1]
// CHECK: configs [(B0 = 4, warps = 4)] {
func.func @fixed(%y: memref<100xindex>) {
  %c100 = arith.constant 100 : index
  tile.kernel (%p < %c100 by B0) configs [(B0 = 4, warps = 4)] {
    %size = tile.block_size "B0" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c100 : !tile.block<B0 x index>
    tile.store %start, %y[%i]
  }
  return
}
