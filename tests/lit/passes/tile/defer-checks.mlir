// RUN: opt-tool %s --pass-pipeline=defer-checks | filecheck %s

// CHECK-LABEL: func.func @product
// CHECK: %{{.*}}, %[[PASSED:.*]] = scf.for {{.*}}, %[[SO_FAR:.*]] = %{{.*}}) ->
// CHECK-NOT: tile.assert
// CHECK: %[[BOTH:.*]] = arith.andi %[[SO_FAR]],
// CHECK-NEXT: scf.yield %{{.*}}, %[[BOTH]]
// CHECK-NEXT: } {stages = 3 : i64}
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.assert %[[PASSED]], "bad id"
func.func @product(%x: memref<16x16xf32>, %ids: memref<4xindex>) -> memref<16x16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = tix.alloc() : memref<16x16xf32>
  tile.kernel () configs [(M = 16, N = 16, K = 16, warps = 4)] {
    %i = tile.lanes : !tile.block<M x index>
    %j = tile.lanes : !tile.block<N x index>
    %l = tile.lanes : !tile.block<K x index>
    %start = tile.load %x[%i, %j] : !tile.block<M x N x f32>
    %sum = scf.for %k = %c0 to %c4 step %c1 iter_args(%total = %start) -> (!tile.block<M x N x f32>) {
      %id = tile.load %ids[%k] : index
      %fine = arith.cmpi ult, %id, %c4 : index
      tile.assert %fine, "bad id"
      %a = tile.load %x[%i, %l] : !tile.block<K x M x f32>
      %b = tile.load %x[%j, %l] : !tile.block<K x N x f32>
      %next = tile.dot %a, %b into %total : !tile.block<M x N x f32>
      scf.yield %next : !tile.block<M x N x f32>
    } {stages = 3 : i64}
    tile.store %sum, %y[%i, %j]
  }
  return %y : memref<16x16xf32>
}

// CHECK-LABEL: func.func @no_product
// CHECK: tile.assert
// CHECK-NEXT: }
// CHECK-NEXT: }
func.func @no_product(%ids: memref<4xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  tile.kernel () configs [(warps = 4)] {
    scf.for %k = %c0 to %c4 step %c1 {
      %id = tile.load %ids[%k] : index
      %fine = arith.cmpi ult, %id, %c4 : index
      tile.assert %fine, "bad id"
    }
  }
  return
}
