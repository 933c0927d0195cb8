// RUN: opt-tool %s --pass-pipeline='tix-to-tile,cse' | filecheck %s

// A row that fits in one block needs no loop, and its two passes share one range and one load.
// CHECK-LABEL: @row_in_one_block
// CHECK: tile.kernel (%[[P:.*]] < %{{.*}} by B0) configs [(B0 = 4, B1 = 128, warps = 2)] {
// CHECK-NEXT: %[[SIZE:.*]] = tile.block_size "B0"
// CHECK-NEXT: %[[START:.*]] = arith.muli %[[P]], %[[SIZE]]
// CHECK-NEXT: %[[I:.*]] = tile.range %[[START]] to %{{.*}} : !tile.block<B0 x index>
// CHECK-NEXT: %[[J:.*]] = tile.range %{{.*}} to %c100 : !tile.block<B1 x index>
// CHECK-NEXT: %[[V:.*]] = tile.load %x[%[[I]], %[[J]]] : !tile.block<B0 x B1 x f32>
// CHECK-NEXT: %[[PADDED:.*]] = tile.pad %[[V]] with %zero beyond %[[J]]
// CHECK-NEXT: %[[SUM:.*]] = tile.reduce %[[PADDED]] along B1 : !tile.block<B0 x f32>
// CHECK-NOT: tile.load
// CHECK: tile.apply divf(%[[V]], %[[SUM]]) : !tile.block<B0 x B1 x f32>
func.func @row_in_one_block(%x: memref<10x100xf32>, %y: memref<10x100xf32>) {
  %c10 = arith.constant 10 : index
  %c100 = arith.constant 100 : index
  %zero = arith.constant 0.0 : f32
  tix.kernel (%i < %c10) lanes [4] attributes {warps = 2} {
    %sum = tix.reduce (%k < %c100) identity(%zero : f32) lanes [128] {
      %v = tix.load %x[%i, %k] : memref<10x100xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %c100) lanes [128] {
      %v = tix.load %x[%i, %j] : memref<10x100xf32>
      %share = arith.divf %v, %sum : f32
      tix.store %share, %y[%i, %j] : memref<10x100xf32>
    }
  }
  return
}

// An axis with one lane is a scalar, and a row of unknown length is a loop over a block of partial sums.
// CHECK-LABEL: @row_in_steps
// CHECK: tile.kernel (%[[P:.*]] < %{{.*}}) configs [(B0 = 64, warps = 4)] {
// CHECK: %[[ZEROS:.*]] = tile.broadcast %zero : !tile.block<B0 x f32>
// CHECK: %[[PARTS:.*]] = scf.for %[[K:.*]] = {{.*}} to %n step {{.*}} iter_args(%{{.*}} = %[[ZEROS]])
// CHECK-NEXT: %[[J:.*]] = tile.range %[[K]] to %n
// CHECK-NEXT: tile.load %x[%[[P]], %[[J]]] : !tile.block<B0 x f32>
// CHECK: tile.reduce %[[PARTS]] along B0 : f32
func.func @row_in_steps(%x: memref<10x?xf32>, %y: memref<10xf32>, %n: index) {
  %c10 = arith.constant 10 : index
  %zero = arith.constant 0.0 : f32
  tix.kernel (%i < %c10) lanes [1] {
    %sum = tix.reduce (%k < %n) identity(%zero : f32) lanes [64] {
      %v = tix.load %x[%i, %k] : memref<10x?xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %sum, %y[%i] : memref<10xf32>
  }
  return
}

// CHECK-LABEL: @guarded
// CHECK: %[[INSIDE:.*]] = tile.apply cmpi.slt
// CHECK-NEXT: %[[V:.*]] = tile.guard %[[INSIDE]] : !tile.block<B0 x f32> {
// CHECK-NEXT: tile.load %x
// CHECK: tile.apply select(%[[INSIDE]], %[[V]], %zero)
func.func @guarded(%x: memref<5xf32>, %y: memref<8xf32>) {
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  tix.kernel (%i < %c8) lanes [8] {
    %inside = arith.cmpi slt, %i, %c5 : index
    %v = scf.if %inside -> (f32) {
      %w = tix.load %x[%i] : memref<5xf32>
      scf.yield %w : f32
    } else {
      scf.yield %zero : f32
    }
    tix.store %v, %y[%i] : memref<8xf32>
  }
  return
}

// Tensors without a schedule get one, and buffers.
// CHECK-LABEL: @unscheduled(%x: memref<?xf32>)
// CHECK: tix.alloc
// CHECK: tile.kernel (%{{.*}} < %n by B0) configs [(B0 = 1024, warps = 4)]
func.func @unscheduled(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = tix.dim %x[0] : tensor<?xf32>
  %e = tix.empty(%n) : tensor<?xf32>
  %r = tix.kernel (%i < %n) outs(%out = %e : tensor<?xf32>) {
    %v = tix.load %x[%i] : tensor<?xf32>
    tix.store %v, %out[%i] : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}

// Other threads have stored what the second loop loads, and must have loaded what the last store replaces.
// CHECK-LABEL: @reads_back
// CHECK: tile.store %{{.*}}, %[[Y:[a-z_0-9]*]][
// CHECK-NEXT: tile.barrier %[[Y]]
// CHECK: tile.load %[[Y]]
// CHECK: tile.barrier %[[Y]]
// CHECK-NEXT: tile.store
func.func @reads_back(%x: memref<4x128xf32>) -> memref<4x128xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c128 = arith.constant 128 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<4x128xf32>
  tix.kernel (%i < %c4) lanes [1] {
    tix.for (%j < %c128) lanes [128] {
      %v = tix.load %x[%i, %j] : memref<4x128xf32>
      tix.store %v, %y[%i, %j] : memref<4x128xf32>
    }
    %sum = tix.reduce (%k < %c128) identity(%zero : f32) lanes [128] {
      %v = tix.load %y[%i, %k] : memref<4x128xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %sum, %y[%i, %c0] : memref<4x128xf32>
  }
  return %y : memref<4x128xf32>
}

// CHECK-LABEL: @stores_in_one_loop
// CHECK-NOT: tile.barrier
// CHECK: return
func.func @stores_in_one_loop(%x: memref<4x64xf32>) -> memref<4x128xf32> {
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %y = tix.alloc() : memref<4x128xf32>
  tix.kernel (%i < %c4) lanes [1] {
    tix.for (%j < %c64) lanes [64] {
      %v = tix.load %x[%i, %j] : memref<4x64xf32>
      %twin = arith.addi %j, %c64 : index
      tix.store %v, %y[%i, %j] : memref<4x128xf32>
      tix.store %v, %y[%i, %twin] : memref<4x128xf32>
    }
  }
  return %y : memref<4x128xf32>
}
