// RUN: opt-tool %s --pass-pipeline=tix-to-tile | filecheck %s

// CHECK-LABEL: @short_rows
// CHECK-NOT: scf.for
// CHECK: tile.scan
// CHECK-NOT: tile.last
func.func @short_rows(%x: tensor<512x1000xf32>) -> tensor<512x1000xf32> {
  %m = arith.constant 512 : index
  %n = arith.constant 1000 : index
  %zero = arith.constant -0.0 : f32
  %e = tix.empty() : tensor<512x1000xf32>
  %y = tix.kernel (%i < %m) outs(%out = %e : tensor<512x1000xf32>) {
    tix.scan (%k < %n) {
      %v = tix.load %x[%i, %k] : tensor<512x1000xf32>
      %sum = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %out[%i, %k] : tensor<512x1000xf32>
    }
  }
  return %y : tensor<512x1000xf32>
}

// CHECK-LABEL: @long_rows
// CHECK: tile.kernel
// CHECK: scf.for {{.*}} iter_args(%[[CARRY:.*]] = %{{.*}})
// CHECK: %[[STEP:.*]] = tile.scan
// CHECK: %[[SUMS:.*]] = tile.apply addf(%[[CARRY]], %[[STEP]])
// CHECK: tile.last %[[SUMS]]
// CHECK-NOT: tile.kernel
func.func @long_rows(%x: tensor<512x65536xf32>) -> tensor<512x65536xf32> {
  %m = arith.constant 512 : index
  %n = arith.constant 65536 : index
  %zero = arith.constant -0.0 : f32
  %e = tix.empty() : tensor<512x65536xf32>
  %y = tix.kernel (%i < %m) outs(%out = %e : tensor<512x65536xf32>) {
    tix.scan (%k < %n) {
      %v = tix.load %x[%i, %k] : tensor<512x65536xf32>
      %sum = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %out[%i, %k] : tensor<512x65536xf32>
    }
  }
  return %y : tensor<512x65536xf32>
}

// CHECK-LABEL: @few_long_rows
// CHECK: tix.alloc() : memref<2x15xf32>
// CHECK: tile.scan
// CHECK: tile.kernel
// CHECK: tile.scan
// CHECK: tile.kernel
// CHECK: tile.scan
func.func @few_long_rows(%x: tensor<2x65536xf32>) -> tensor<2x65536xf32> {
  %m = arith.constant 2 : index
  %n = arith.constant 65536 : index
  %zero = arith.constant -0.0 : f32
  %e = tix.empty() : tensor<2x65536xf32>
  %y = tix.kernel (%i < %m) outs(%out = %e : tensor<2x65536xf32>) {
    tix.scan (%k < %n) {
      %v = tix.load %x[%i, %k] : tensor<2x65536xf32>
      %sum = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %out[%i, %k] : tensor<2x65536xf32>
    }
  }
  return %y : tensor<2x65536xf32>
}

// CHECK-LABEL: @sum
// CHECK: tile.store {{.*}} atomic addf
// CHECK-NOT: tile.kernel
func.func @sum(%x: tensor<9x256xf32>, %ids: tensor<40xi64>, %v: f32) -> tensor<9x256xf32> {
  %c9 = arith.constant 9 : index
  %c40 = arith.constant 40 : index
  %c256 = arith.constant 256 : index
  %y = tix.kernel (%i < %c40, %j < %c256) outs(%out = %x : tensor<9x256xf32>) {
    %id = tix.load %ids[%i] : tensor<40xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c9, "no such row"
    tix.scatter addf %v, %out[%row, %j] : tensor<9x256xf32>
  }
  return %y : tensor<9x256xf32>
}

// One winner serves a whole row.
// CHECK-LABEL: @last_wins
// CHECK: %[[WINNERS:.*]] = tix.alloc() : memref<9xi32>
// CHECK: tile.store %{{.*}}, %[[WINNERS]]{{.*}} atomic maxsi
// CHECK: tile.kernel
// CHECK: tile.load %[[WINNERS]]
// CHECK: tile.guard
// CHECK-NOT: atomic
func.func @last_wins(%x: tensor<9x256xf32>, %ids: tensor<40xi64>, %v: f32) -> tensor<9x256xf32> {
  %c9 = arith.constant 9 : index
  %c40 = arith.constant 40 : index
  %c256 = arith.constant 256 : index
  %y = tix.kernel (%i < %c40, %j < %c256) outs(%out = %x : tensor<9x256xf32>) {
    %id = tix.load %ids[%i] : tensor<40xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c9, "no such row"
    tix.scatter %v, %out[%row, %j] : tensor<9x256xf32>
  }
  return %y : tensor<9x256xf32>
}

// CHECK-LABEL: @maximum
// CHECK: tix.alloc() : memref<9x256xi32>
// CHECK: atomic maxsi
// CHECK: tile.kernel
// CHECK: tile.apply bitcast
func.func @maximum(%x: tensor<9x256xf32>, %ids: tensor<40xi64>, %v: f32) -> tensor<9x256xf32> {
  %c9 = arith.constant 9 : index
  %c40 = arith.constant 40 : index
  %c256 = arith.constant 256 : index
  %y = tix.kernel (%i < %c40, %j < %c256) outs(%out = %x : tensor<9x256xf32>) {
    %id = tix.load %ids[%i] : tensor<40xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c9, "no such row"
    tix.scatter maximumf %v, %out[%row, %j] : tensor<9x256xf32>
  }
  return %y : tensor<9x256xf32>
}

// CHECK-LABEL: @product
// CHECK: scf.for %{{.*}} to %c40 step %c1
// CHECK: tile.apply mulf
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.barrier
func.func @product(%x: tensor<9x256xf32>, %ids: tensor<40xi64>, %v: f32) -> tensor<9x256xf32> {
  %c9 = arith.constant 9 : index
  %c40 = arith.constant 40 : index
  %c256 = arith.constant 256 : index
  %y = tix.kernel (%i < %c40, %j < %c256) outs(%out = %x : tensor<9x256xf32>) {
    %id = tix.load %ids[%i] : tensor<40xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c9, "no such row"
    tix.scatter mulf %v, %out[%row, %j] : tensor<9x256xf32>
  }
  return %y : tensor<9x256xf32>
}
