// RUN: opt-tool %s --form-block-specs | filecheck %s

// CHECK-LABEL: func @accesses
// CHECK: %[[TILES:.*]] = pallas.ref read blocks %x[B0 by 0, B1]
// CHECK: %[[STRIDED:.*]] = pallas.view %x[%c0{{.*}} + %c16{{.*}} by %c1{{.*}}, %c1{{.*}} + %c20{{.*}} by %c2{{.*}}]
// CHECK: %[[ODD:.*]] = pallas.ref read blocks %[[STRIDED]][B0 by 0, B1]
// CHECK: %[[ANY:.*]] = pallas.ref read elements %x[all, all]
// CHECK: %[[OUT:.*]] = pallas.ref write blocks %y[B1, B0 by 0]
// CHECK: tile.load %[[TILES]][%i, %all]
// CHECK: tile.load %[[TILES]][%start, %all] : !tile.block<B1 x f32>
// CHECK: tile.load %[[ODD]][%i, %j]
// A square is not linear, so it keeps its indices.
// CHECK: tile.load %[[ANY]][%i, %square]
// CHECK: tile.store %{{.*}}, %[[OUT]][%j, %i]
func.func @accesses(%x: memref<16x400xf32>) -> memref<20x16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c20 = arith.constant 20 : index
  %c400 = arith.constant 400 : index
  %y = tix.alloc() : memref<20x16xf32>
  tile.kernel (%p < %c16 by B0) configs [(B0 = 8, B1 = 32, warps = 4)] {
    %size = tile.block_size "B0" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c16 : !tile.block<B0 x index>
    %j = tile.range %c0 to %c20 : !tile.block<B1 x index>
    %all = tile.range %c0 to %c400 : !tile.block<B1 x index>
    %twice = tile.apply addi(%j, %j) : !tile.block<B1 x index>
    %odd = tile.apply addi(%twice, %c1) : !tile.block<B1 x index>
    %square = tile.apply muli(%j, %j) : !tile.block<B1 x index>
    %a = tile.load %x[%i, %all] : !tile.block<B0 x B1 x f32>
    %b = tile.load %x[%start, %all] : !tile.block<B1 x f32>
    %c = tile.load %x[%i, %odd] : !tile.block<B0 x B1 x f32>
    %d = tile.load %x[%i, %square] : !tile.block<B0 x B1 x f32>
    %e = tile.apply fma(%a, %b, %c) : !tile.block<B0 x B1 x f32>
    %f = tile.apply addf(%d, %e) : !tile.block<B0 x B1 x f32>
    tile.store %f, %y[%j, %i]
  }
  return %y : memref<20x16xf32>
}

// CHECK-LABEL: func @stores
// CHECK: pallas.ref update masked %guarded[1 by 0, B0]
// Every program stores to the same elements, so none has a block of its own.
// CHECK: pallas.ref update elements %shared[all]
func.func @stores(%guarded: memref<4x8xf32>, %shared: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %one = arith.constant 1.0 : f32
  tile.kernel (%p < %c4) configs [(B0 = 8, warps = 4)] {
    %j = tile.range %c0 to %c8 : !tile.block<B0 x index>
    %below = tile.apply cmpi.slt(%j, %p) : !tile.block<B0 x i1>
    tile.store %one, %guarded[%p, %j] mask %below
    tile.store %one, %shared[%j]
  }
  return
}
