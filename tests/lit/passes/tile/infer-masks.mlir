// RUN: opt-tool %s --pass-pipeline=infer-masks | filecheck %s

// CHECK-LABEL: @own_ranges_only
// CHECK: %[[ROWS:.*]] = tile.apply cmpi.slt(%i, %m) : !tile.block<A x i1>
// CHECK: %[[COLUMNS:.*]] = tile.apply cmpi.slt(%j, %n) : !tile.block<B x i1>
// CHECK-NEXT: tile.load %x[%c0] : f32
// CHECK-NEXT: tile.load %x[%i] mask %[[ROWS]] :
// CHECK-NEXT: tile.load %x[%j] mask %[[COLUMNS]] :
// CHECK: %[[BOTH:.*]] = tile.apply andi(%[[ROWS]], %[[COLUMNS]])
// CHECK-NEXT: tile.store %{{.*}}, %y[%i, %j] mask %[[BOTH]]
func.func @own_ranges_only(%x: memref<?xf32>, %y: memref<?x?xf32>, %m: index, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel () configs [(A = 4, B = 8, warps = 1)] {
    %i = tile.range %c0 to %m : !tile.block<A x index>
    %j = tile.range %c0 to %n : !tile.block<B x index>
    %first = tile.load %x[%c0] : f32
    %row = tile.load %x[%i] : !tile.block<A x f32>
    %column = tile.load %x[%j] : !tile.block<B x f32>
    %v = tile.apply fma(%row, %column, %first) : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return
}

// CHECK-LABEL: @through_data
// CHECK: %[[IN:.*]] = tile.apply cmpi.slt(%i, %n)
// CHECK-NEXT: %id = tile.load %ids[%i] mask %[[IN]] :
// CHECK-NEXT: %[[PASSED:.*]] = tile.apply cmpi.ult(%id, %c64)
// CHECK-NEXT: tile.assert %[[PASSED]] mask %[[IN]], "no such row"
// CHECK: %[[BOTH:.*]] = tile.apply andi(%[[IN]], %[[PASSED]])
// CHECK-NEXT: tile.load %x[%row] mask %[[BOTH]] :
// CHECK-NEXT: tile.store %v, %y[%i] mask %[[IN]]
func.func @through_data(%x: memref<64xf32>, %ids: memref<?xindex>, %y: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  tile.kernel () configs [(A = 4, warps = 1)] {
    %i = tile.range %c0 to %n : !tile.block<A x index>
    %id = tile.load %ids[%i] : !tile.block<A x index>
    %row = tile.check %id < %c64, "no such row"
    %v = tile.load %x[%row] : !tile.block<A x f32>
    tile.store %v, %y[%i]
  }
  return
}

// The range is whole, so only the guard is left.
// CHECK-LABEL: @guard
// CHECK-NOT: tile.guard
// CHECK: tile.load %x[%i] mask %inside :
// CHECK: tile.store %{{.*}}, %y[%i]{{$}}
func.func @guard(%x: memref<5xf32>, %y: memref<8xf32>, %other: f32) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.range %c0 to %c8 : !tile.block<A x index>
    %inside = tile.apply cmpi.slt(%i, %c5) : !tile.block<A x i1>
    %v = tile.guard %inside : !tile.block<A x f32> {
      %w = tile.load %x[%i] : !tile.block<A x f32>
      tile.yield %w : !tile.block<A x f32>
    }
    %padded = tile.apply select(%inside, %v, %other) : !tile.block<A x f32>
    tile.store %padded, %y[%i]
  }
  return
}

// 16 and 32 both divide 96, but 64 does not.
// CHECK-LABEL: @every_configuration
// CHECK: tile.store %v, %y[%{{.*}}]{{$}}
// CHECK: tile.store %v, %y[%{{.*}}] mask
func.func @every_configuration(%y: memref<96xf32>, %v: f32) {
  %c96 = arith.constant 96 : index
  tile.kernel (%p < %c96 by A) configs [(A = 16, warps = 1), (A = 32, warps = 1)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c96 : !tile.block<A x index>
    tile.store %v, %y[%i]
  }
  tile.kernel (%p < %c96 by A) configs [(A = 16, warps = 1), (A = 64, warps = 1)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c96 : !tile.block<A x index>
    tile.store %v, %y[%i]
  }
  return
}

// The load can hold the identity of the maximum. The exponential needs a select. The sum has no range left.
// CHECK-LABEL: @identities
// CHECK: %[[LOWEST:.*]] = arith.constant 0xff800000 : f32
// CHECK: %[[IN:.*]] = tile.apply cmpi.slt
// CHECK-NEXT: %v = tile.load %x[%i] mask %[[IN]] fill %[[LOWEST]] :
// CHECK-NEXT: tile.reduce %v along A
// CHECK: %[[PADDED:.*]] = tile.apply select(%[[IN]], %e, %zero)
// CHECK-NEXT: tile.reduce %[[PADDED]] along A
// CHECK: tile.store %sum, %y[]{{$}}
func.func @identities(%x: memref<?xf32>, %y: memref<f32>, %n: index) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.range %c0 to %n : !tile.block<A x index>
    %v = tile.load %x[%i] : !tile.block<A x f32>
    %low = tile.pad %v with %lowest beyond %i : !tile.block<A x f32>
    %top = tile.reduce %low along A : f32 merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tile.yield %c : f32
    }
    %d = tile.apply subf(%v, %top) : !tile.block<A x f32>
    %e = tile.apply exp(%d) : !tile.block<A x f32>
    %terms = tile.pad %e with %zero beyond %i : !tile.block<A x f32>
    %sum = tile.reduce %terms along A : f32 merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    tile.store %sum, %y[]
  }
  return
}

// CHECK-LABEL: @padding_becomes_a_fill
// CHECK: %[[FILLED:.*]] = tile.load %x[%i] mask %{{.*}} fill %{{.*}} :
// CHECK-NEXT: tile.store %[[FILLED]]
// CHECK: tile.load %x[%i] mask %{{.*}} :
// CHECK-NEXT: tile.apply select(%other
func.func @padding_becomes_a_fill(%x: memref<?xf32>, %y: memref<?xf32>, %n: index, %first: index, %other: i1) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.range %c0 to %n : !tile.block<A x index>
    %inside = tile.apply cmpi.sge(%i, %first) : !tile.block<A x i1>
    %v = tile.guard %inside : !tile.block<A x f32> {
      %w = tile.load %x[%i] : !tile.block<A x f32>
      tile.yield %w : !tile.block<A x f32>
    }
    %padded = tile.apply select(%inside, %v, %zero) : !tile.block<A x f32>
    tile.store %padded, %y[%i]
    %u = tile.load %x[%i] : !tile.block<A x f32>
    %chosen = tile.apply select(%other, %u, %zero) : !tile.block<A x f32>
    tile.store %chosen, %y[%i]
  }
  return
}
