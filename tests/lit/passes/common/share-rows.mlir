// RUN: opt-tool %s --pass-pipeline=share-rows | filecheck %s
// RUN: opt-tool %s --pass-pipeline='share-rows{device=cpu}' | filecheck %s --check-prefix=CPU

// CHECK-LABEL: @same_data
// CHECK: %rows, %[[PARTS:.*]] = tix.kernel (%{{.*}} < %c16, %{{.*}} < %c4, %{{.*}} < %c256)
// CHECK-SAME: lanes [1, 1, 256]
// CHECK: tix.reduce (%{{.*}} < %c8)
// CHECK: %top = tix.reduce {{.*}} lanes [256]
// CHECK: %sums = tix.kernel
// CHECK: tix.reduce (%{{.*}} < %c4)
// CHECK-NEXT: tix.load %[[PARTS]]
// CPU-LABEL: @same_data
// CPU: %rows, %sums = tix.kernel (%{{.*}} < %chunks)
// CPU: tix.for (%{{.*}} < %c32)
// CPU: %top = tix.reduce
// CPU: %total = tix.reduce
func.func @same_data(%x: tensor<512x256xf32>, %y: tensor<512x256xf32>)
    -> (tensor<512x256xf32>, tensor<16x256xf32>) {
  %chunks = arith.constant 16 : index
  %length = arith.constant 32 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<16x256xf32>
  %m = arith.constant 512 : index
  %whole = tix.empty() : tensor<512x256xf32>
  %rows = tix.kernel (%i < %m) outs(%out = %whole : tensor<512x256xf32>) {
    %top = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %top : f32
      tix.store %d, %out[%i, %j] : tensor<512x256xf32>
    }
  }
  %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<16x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<16x256xf32>
  }
  return %rows, %sums : tensor<512x256xf32>, tensor<16x256xf32>
}

// CHECK-LABEL: @other_data
// CHECK: %rows = tix.kernel (%i < %m)
// CHECK: %sums = tix.kernel
// CHECK: tix.load %y
// CPU-LABEL: @other_data
// CPU: %rows = tix.kernel (%i < %m)
// CPU: %sums = tix.kernel
func.func @other_data(%x: tensor<512x256xf32>, %y: tensor<512x256xf32>)
    -> (tensor<512x256xf32>, tensor<16x256xf32>) {
  %chunks = arith.constant 16 : index
  %length = arith.constant 32 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<16x256xf32>
  %m = arith.constant 512 : index
  %whole = tix.empty() : tensor<512x256xf32>
  %rows = tix.kernel (%i < %m) outs(%out = %whole : tensor<512x256xf32>) {
    %top = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %top : f32
      tix.store %d, %out[%i, %j] : tensor<512x256xf32>
    }
  }
  %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<16x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %y[%i, %j] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<16x256xf32>
  }
  return %rows, %sums : tensor<512x256xf32>, tensor<16x256xf32>
}

// CHECK-LABEL: @columns_in_a_branch
// CHECK: %rows = tix.kernel (%i < %m)
// CHECK: scf.if
// CPU-LABEL: @columns_in_a_branch
// CPU: %rows = tix.kernel (%i < %m)
// CPU: scf.if
func.func @columns_in_a_branch(%x: tensor<512x256xf32>, %wanted: i1, %otherwise: tensor<16x256xf32>)
    -> (tensor<512x256xf32>, tensor<16x256xf32>) {
  %chunks = arith.constant 16 : index
  %length = arith.constant 32 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<16x256xf32>
  %m = arith.constant 512 : index
  %whole = tix.empty() : tensor<512x256xf32>
  %rows = tix.kernel (%i < %m) outs(%out = %whole : tensor<512x256xf32>) {
    %top = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %top : f32
      tix.store %d, %out[%i, %j] : tensor<512x256xf32>
    }
  }
  %either = scf.if %wanted -> tensor<16x256xf32> {
    %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<16x256xf32>) {
      %start = arith.muli %chunk, %length : index
      %total = tix.reduce (%k < %length) identity(%zero : f32) {
        %i = arith.addi %start, %k : index
        %v = tix.load %x[%i, %j] : tensor<512x256xf32>
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %total, %out[%chunk, %j] : tensor<16x256xf32>
    }
    scf.yield %sums : tensor<16x256xf32>
  } else {
    scf.yield %otherwise : tensor<16x256xf32>
  }
  return %rows, %either : tensor<512x256xf32>, tensor<16x256xf32>
}
