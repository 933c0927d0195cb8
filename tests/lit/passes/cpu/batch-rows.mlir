// RUN: opt-tool %s --batch-rows=target=avx2 | filecheck %s

// CHECK-LABEL: @short_rows(
// CHECK: tix.kernel (%{{.*}} < %c3)
// CHECK: %[[ROWS:.*]] = arith.minsi %c16
// CHECK: tix.for (%{{.*}} < %[[ROWS]])
// CHECK: tix.reduce
// CHECK: tix.for (%{{.*}} < %[[ROWS]])
// CHECK: math.rsqrt
// CHECK: tix.for (%{{.*}} < %[[ROWS]])
// CHECK: tix.for (%{{.*}} < %n)
func.func @short_rows(%x: memref<37x24xf32>) -> memref<37x24xf32> {
  %m = arith.constant 37 : index
  %n = arith.constant 24 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<37x24xf32>
  tix.kernel (%i < %m) {
    %sum = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : memref<37x24xf32>
      %square = arith.mulf %v, %v : f32
      tix.yield %square : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    %scale = math.rsqrt %sum : f32
    tix.for (%j < %n) {
      %w = tix.load %x[%i, %j] : memref<37x24xf32>
      %p = arith.mulf %w, %scale : f32
      tix.store %p, %y[%i, %j] : memref<37x24xf32>
    }
  }
  return %y : memref<37x24xf32>
}

// CHECK-LABEL: @keeps_long_rows(
// CHECK: tix.kernel (%i < %m)
// CHECK-NEXT: tix.reduce
func.func @keeps_long_rows(%x: memref<37x3000xf32>) -> memref<37x3000xf32> {
  %m = arith.constant 37 : index
  %n = arith.constant 3000 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<37x3000xf32>
  tix.kernel (%i < %m) {
    %sum = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : memref<37x3000xf32>
      %square = arith.mulf %v, %v : f32
      tix.yield %square : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    %scale = math.rsqrt %sum : f32
    tix.for (%j < %n) {
      %w = tix.load %x[%i, %j] : memref<37x3000xf32>
      %p = arith.mulf %w, %scale : f32
      tix.store %p, %y[%i, %j] : memref<37x3000xf32>
    }
  }
  return %y : memref<37x3000xf32>
}
