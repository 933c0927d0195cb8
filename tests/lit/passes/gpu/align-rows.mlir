// RUN: opt-tool %s --pass-pipeline=align-rows | filecheck %s
// RUN: opt-tool %s --pass-pipeline=align-rows,tix-to-tile | filecheck %s --check-prefix=TILE

// CHECK-LABEL: @odd_rows
// CHECK: %[[ENDS:.*]] = tix.reduce
// CHECK: arith.select
// CHECK: %[[MIDDLE:.*]] = tix.reduce
// CHECK: %[[SUM:.*]] = arith.addf %[[ENDS]], %[[MIDDLE]]
// CHECK-NEXT: tix.store %[[SUM]]
func.func @odd_rows(%x: tensor<8x50257xf32>) -> tensor<8xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 50257 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xf32>) {
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x50257xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @aligned_rows
// CHECK: tix.reduce (%k < %n)
// CHECK-NOT: tix.reduce
func.func @aligned_rows(%x: tensor<8x50256xf32>) -> tensor<8xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 50256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xf32>) {
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x50256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// The mark says that the two loops store different elements, so no barrier comes between them.
// CHECK-LABEL: @odd_stores
// CHECK: tix.for
// CHECK: arith.select
// CHECK: tix.for {{.*}} attributes {peeled}
// TILE-LABEL: @odd_stores
// TILE-NOT: tile.barrier
// TILE: return
func.func @odd_stores(%x: tensor<8x50257xf32>) -> tensor<8x50257xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 50257 : index
  %e = tix.empty() : tensor<8x50257xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8x50257xf32>) {
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<8x50257xf32>
      tix.store %v, %out[%i, %j] : tensor<8x50257xf32>
    }
  }
  return %r : tensor<8x50257xf32>
}
