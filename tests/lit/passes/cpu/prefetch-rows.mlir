// RUN: opt-tool %s --prefetch-rows | filecheck %s

// CHECK-LABEL: @two_passes(
// CHECK: tix.reduce
// CHECK: tix.prefetch %y
// CHECK: tix.for
// CHECK: tix.prefetch %x
func.func @two_passes(%x: memref<128x1024xf32>) -> memref<128x1024xf32> {
  %rows = arith.constant 128 : index
  %n = arith.constant 1024 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<128x1024xf32>
  tix.kernel (%i < %rows) {
    %sum = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : memref<128x1024xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : memref<128x1024xf32>
      %d = arith.subf %v, %sum : f32
      tix.store %d, %y[%i, %j] : memref<128x1024xf32>
    }
  }
  return %y : memref<128x1024xf32>
}

// CHECK-LABEL: @keeps_one_pass_to_the_hardware(
// CHECK-NOT: tix.prefetch
// CHECK: return
func.func @keeps_one_pass_to_the_hardware(%x: memref<128x1024xf32>) -> memref<128x1024xf32> {
  %rows = arith.constant 128 : index
  %n = arith.constant 1024 : index
  %y = tix.alloc() : memref<128x1024xf32>
  tix.kernel (%i < %rows) {
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : memref<128x1024xf32>
      tix.store %v, %y[%i, %j] : memref<128x1024xf32>
    }
  }
  return %y : memref<128x1024xf32>
}

// CHECK-LABEL: @keeps_the_parts_of_one_pass(
// CHECK-NOT: tix.prefetch
// CHECK: return
func.func @keeps_the_parts_of_one_pass(%x: memref<128x1024xf32>) -> memref<128x1024xf32> {
  %rows = arith.constant 128 : index
  %half = arith.constant 512 : index
  %y = tix.alloc() : memref<128x1024xf32>
  tix.kernel (%i < %rows) {
    tix.for (%j < %half) {
      %v = tix.load %x[%i, %j] : memref<128x1024xf32>
      tix.store %v, %y[%i, %j] : memref<128x1024xf32>
    }
    tix.for (%j < %half) {
      %k = arith.addi %half, %j : index
      %v = tix.load %x[%i, %j] : memref<128x1024xf32>
      tix.store %v, %y[%i, %k] : memref<128x1024xf32>
    }
  }
  return %y : memref<128x1024xf32>
}

// CHECK-LABEL: @a_walk_down_many_rows(
// CHECK: tix.reduce
// CHECK: tix.prefetch %x
func.func @a_walk_down_many_rows(%x: memref<64x2048xf32>) -> memref<2048xf32> {
  %c1 = arith.constant 1 : index
  %rows = arith.constant 64 : index
  %n = arith.constant 2048 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<2048xf32>
  tix.kernel (%i < %c1) {
    tix.for (%j < %n) lanes [32] {
      %sum = tix.reduce (%k < %rows) identity(%zero : f32) {
        %v = tix.load %x[%k, %j] : memref<64x2048xf32>
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %y[%j] : memref<2048xf32>
    }
  }
  return %y : memref<2048xf32>
}

// CHECK-LABEL: @keeps_a_walk_down_few_rows(
// CHECK-NOT: tix.prefetch
// CHECK: return
func.func @keeps_a_walk_down_few_rows(%x: memref<8x16384xf32>) -> memref<16384xf32> {
  %c1 = arith.constant 1 : index
  %rows = arith.constant 8 : index
  %n = arith.constant 16384 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<16384xf32>
  tix.kernel (%i < %c1) {
    tix.for (%j < %n) lanes [32] {
      %sum = tix.reduce (%k < %rows) identity(%zero : f32) {
        %v = tix.load %x[%k, %j] : memref<8x16384xf32>
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %sum, %y[%j] : memref<16384xf32>
    }
  }
  return %y : memref<16384xf32>
}

// CHECK-LABEL: @dense_gather(
// CHECK: tix.prefetch %x
// CHECK-NEXT: tix.load %x
func.func @dense_gather(%x: memref<2048x256xf32>, %ids: memref<64xi8>) -> memref<2048x64xf32> {
  %rows = arith.constant 2048 : index
  %n = arith.constant 64 : index
  %y = tix.alloc() : memref<2048x64xf32>
  tix.kernel (%i < %rows) {
    tix.for (%j < %n) {
      %id = tix.load %ids[%j] : memref<64xi8>
      %k = arith.index_castui %id : i8 to index
      %v = tix.load %x[%i, %k] : memref<2048x256xf32>
      tix.store %v, %y[%i, %j] : memref<2048x64xf32>
    }
  }
  return %y : memref<2048x64xf32>
}

// CHECK-LABEL: @keeps_a_sparse_gather(
// CHECK-NOT: tix.prefetch
// CHECK: return
func.func @keeps_a_sparse_gather(%x: memref<2048x520xf32>, %ids: memref<64xi8>) -> memref<2048x64xf32> {
  %rows = arith.constant 2048 : index
  %n = arith.constant 64 : index
  %y = tix.alloc() : memref<2048x64xf32>
  tix.kernel (%i < %rows) {
    tix.for (%j < %n) {
      %id = tix.load %ids[%j] : memref<64xi8>
      %k = arith.index_castui %id : i8 to index
      %v = tix.load %x[%i, %k] : memref<2048x520xf32>
      tix.store %v, %y[%i, %j] : memref<2048x64xf32>
    }
  }
  return %y : memref<2048x64xf32>
}

// CHECK-LABEL: @lookup(
// CHECK: %[[AHEAD:.*]] = arith.minsi
// CHECK: tix.load %ids[%[[AHEAD]]]
// CHECK-NOT: tix.check
// CHECK: tix.prefetch %table
func.func @lookup(%table: memref<4096x64xf32>, %ids: memref<2048xi64>) -> memref<2048x64xf32> {
  %rows = arith.constant 4096 : index
  %m = arith.constant 2048 : index
  %n = arith.constant 64 : index
  %y = tix.alloc() : memref<2048x64xf32>
  tix.kernel (%i < %m) lanes [1] {
    tix.for (%j < %n) lanes [16] {
      %id = tix.load %ids[%i] : memref<2048xi64>
      %position = arith.index_cast %id : i64 to index
      %row = tix.check %position < %rows, "no such row"
      %v = tix.load %table[%row, %j] : memref<4096x64xf32>
      tix.store %v, %y[%i, %j] : memref<2048x64xf32>
    }
  }
  return %y : memref<2048x64xf32>
}

// CHECK-LABEL: @keeps_a_small_table(
// CHECK-NOT: tix.prefetch
// CHECK: return
func.func @keeps_a_small_table(%table: memref<50x64xf32>, %ids: memref<2048xi64>) -> memref<2048x64xf32> {
  %rows = arith.constant 50 : index
  %m = arith.constant 2048 : index
  %n = arith.constant 64 : index
  %y = tix.alloc() : memref<2048x64xf32>
  tix.kernel (%i < %m) lanes [1] {
    tix.for (%j < %n) lanes [16] {
      %id = tix.load %ids[%i] : memref<2048xi64>
      %position = arith.index_cast %id : i64 to index
      %row = tix.check %position < %rows, "no such row"
      %v = tix.load %table[%row, %j] : memref<50x64xf32>
      tix.store %v, %y[%i, %j] : memref<2048x64xf32>
    }
  }
  return %y : memref<2048x64xf32>
}
