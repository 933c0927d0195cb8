// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: @structured
func.func @structured(%x: memref<?x100xf32>, %ids: memref<?xi64>, %y: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c100 = arith.constant 100 : index
  %zero = arith.constant 0.0 : f32
  // CHECK: tile.kernel (%p < %n by B0, %q < %c100)
  // CHECK-SAME: configs [(B0 = 4, B1 = 128, warps = 4), (B0 = 8, B1 = 128, warps = 8)] fit B0 to %n {
  tile.kernel (%p < %n by B0, %q < %c100)
      configs [(B0 = 4, B1 = 128, warps = 4), (B0 = 8, B1 = 128, warps = 8)] fit B0 to %n {
    // CHECK: %size = tile.block_size "B0" : index
    %size = tile.block_size "B0" : index
    %start = arith.muli %p, %size : index
    // CHECK: %i = tile.range %start to %n : !tile.block<B0 x index>
    %i = tile.range %start to %n : !tile.block<B0 x index>
    %j = tile.range %c0 to %c100 : !tile.block<B1 x index>
    %id = tile.load %ids[%i] : !tile.block<B0 x i64>
    // CHECK: %wide = tile.apply index_cast(%id) : !tile.block<B0 x index>
    %wide = tile.apply index_cast(%id) : !tile.block<B0 x index>
    // CHECK: %row = tile.check %wide < %n, "no such row"
    %row = tile.check %wide < %n, "no such row"
    // CHECK: %near = tile.apply cmpi.slt(%j, %q) : !tile.block<B1 x i1>
    %near = tile.apply cmpi.slt(%j, %q) : !tile.block<B1 x i1>
    // CHECK: %v = tile.guard %near : !tile.block<B0 x B1 x f32> {
    %v = tile.guard %near : !tile.block<B0 x B1 x f32> {
      // CHECK: %w = tile.load %x[%row, %j] : !tile.block<B0 x B1 x f32>
      %w = tile.load %x[%row, %j] : !tile.block<B0 x B1 x f32>
      tile.yield %w : !tile.block<B0 x B1 x f32>
    }
    // CHECK: %padded = tile.pad %v with %zero beyond %j : !tile.block<B0 x B1 x f32>
    %padded = tile.pad %v with %zero beyond %j : !tile.block<B0 x B1 x f32>
    // CHECK: %sum = tile.reduce %padded along B1 : !tile.block<B0 x f32> merge (%a, %b) {
    %sum = tile.reduce %padded along B1 : !tile.block<B0 x f32> merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    // CHECK: tile.store %sum, %y[%i]
    tile.store %sum, %y[%i]
  }
  return
}

// CHECK-LABEL: @pointers
func.func @pointers(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  %one = arith.constant 1.0 : f32
  // CHECK: tile.kernel (%p : i32 < %n) configs [(B = 32, warps = 1)] {
  tile.kernel (%p : i32 < %n) configs [(B = 32, warps = 1)] {
    // CHECK: %lanes = tile.lanes : !tile.block<B x i32>
    %lanes = tile.lanes : !tile.block<B x i32>
    %m = tile.apply cmpi.slt(%lanes, %p) : !tile.block<B x i1>
    // CHECK: %v = tile.pointer_load %x + %p + %lanes mask %m fill %one evict last : !tile.block<B x f32>
    %v = tile.pointer_load %x + %p + %lanes mask %m fill %one evict last : !tile.block<B x f32>
    // CHECK: %ones = tile.broadcast %one : !tile.block<B x f32>
    %ones = tile.broadcast %one : !tile.block<B x f32>
    // CHECK: %r = tile.apply divf(%ones, %v) {approximate} : !tile.block<B x f32>
    %r = tile.apply divf(%ones, %v) {approximate} : !tile.block<B x f32>
    // CHECK: tile.assert %m mask %m, "too far"
    tile.assert %m mask %m, "too far"
    // CHECK: tile.pointer_store %r, %y + %lanes mask %m
    tile.pointer_store %r, %y + %lanes mask %m
  }
  return
}

// CHECK-LABEL: @dot
func.func @dot(%x: bf16, %zero: f32, %n: index) {
  // CHECK: attributes {group = 8 : i64}
  tile.kernel (%p < %n by M, %q < %n by N) configs [(M = 64, N = 32, K = 16, warps = 4)] attributes {group = 8} {
    %a = tile.broadcast %x : !tile.block<M x K x bf16>
    %b = tile.broadcast %x : !tile.block<N x K x bf16>
    %c = tile.broadcast %zero : !tile.block<M x N x f32>
    // CHECK: %d = tile.dot %a, %b into %c : !tile.block<M x N x f32>
    %d = tile.dot %a, %b into %c : !tile.block<M x N x f32>
  }
  return
}

// CHECK-LABEL: @ordered
func.func @ordered(%x: f32, %y: memref<8xf32>) {
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.lanes : !tile.block<A x index>
    %v = tile.broadcast %x : !tile.block<A x f32>
    // CHECK: %sums = tile.scan %v along A : !tile.block<A x f32> merge (%a, %b) {
    %sums = tile.scan %v along A : !tile.block<A x f32> merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    // CHECK: %total = tile.last %sums along A : f32
    %total = tile.last %sums along A : f32
    // CHECK: tile.store %total, %y[%i] atomic addf
    tile.store %total, %y[%i] atomic addf
    // CHECK: tile.barrier %y
    tile.barrier %y
  }
  return
}
