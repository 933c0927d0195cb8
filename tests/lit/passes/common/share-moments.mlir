// RUN: opt-tool %s --pass-pipeline=share-moments | filecheck %s

// CHECK-LABEL: @same_data
// CHECK: tix.kernel
// CHECK: tix.reduce (%{{.*}} < %c32)
// CHECK: %{{.*}}, %{{.*}} = tix.reduce (%{{.*}} < %length)
// CHECK: %squares = tix.kernel
// CHECK-NOT: tix.load %x
// CHECK: math.fma
func.func @same_data(%x: tensor<512x256xf32>, %y: tensor<512x256xf32>) -> tensor<4x256xf32> {
  %chunks = arith.constant 4 : index
  %length = arith.constant 128 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<4x256xf32>
  %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
  }
  %squares = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %centre = tix.load %sums[%chunk, %j] : tensor<4x256xf32>
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %centre : f32
      %s = arith.mulf %d, %d : f32
      tix.yield %s : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
  }
  return %squares : tensor<4x256xf32>
}

// CHECK-LABEL: @other_data
// CHECK: %squares = tix.kernel
// CHECK: tix.reduce
// CHECK: tix.load %y
func.func @other_data(%x: tensor<512x256xf32>, %y: tensor<512x256xf32>) -> tensor<4x256xf32> {
  %chunks = arith.constant 4 : index
  %length = arith.constant 128 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<4x256xf32>
  %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
  }
  %squares = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %centre = tix.load %sums[%chunk, %j] : tensor<4x256xf32>
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %y[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %centre : f32
      %s = arith.mulf %d, %d : f32
      tix.yield %s : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
  }
  return %squares : tensor<4x256xf32>
}

// CHECK-LABEL: @deviations_beside_squares
// CHECK: %squares = tix.kernel
// CHECK-NOT: tix.reduce
// CHECK: math.fma
// CHECK-NEXT: arith.mulf
func.func @deviations_beside_squares(%x: tensor<512x256xf32>, %y: tensor<512x256xf32>) -> tensor<4x256xf32> {
  %chunks = arith.constant 4 : index
  %length = arith.constant 128 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<4x256xf32>
  %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %total = tix.reduce (%k < %length) identity(%zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
  }
  %squares = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
    %start = arith.muli %chunk, %length : index
    %centre = tix.load %sums[%chunk, %j] : tensor<4x256xf32>
    %total, %rest = tix.reduce (%k < %length) identity(%zero : f32, %zero : f32) {
      %i = arith.addi %start, %k : index
      %v = tix.load %x[%i, %j] : tensor<512x256xf32>
      %d = arith.subf %v, %centre : f32
      %s = arith.mulf %d, %d : f32
      tix.yield %s, %d : f32, f32
    } merge (%a, %a2, %b, %b2) {
      %c = arith.addf %a, %b : f32
      %c2 = arith.addf %a2, %b2 : f32
      tix.yield %c, %c2 : f32, f32
    }
    %both = arith.addf %total, %rest : f32
    tix.store %both, %out[%chunk, %j] : tensor<4x256xf32>
  }
  return %squares : tensor<4x256xf32>
}

// CHECK-LABEL: @in_a_branch
// CHECK: %squares = tix.kernel
// CHECK-NOT: tix.load %x
// CHECK: math.fma
func.func @in_a_branch(%x: tensor<512x256xf32>, %wanted: i1, %otherwise: tensor<4x256xf32>) -> tensor<4x256xf32> {
  %chunks = arith.constant 4 : index
  %length = arith.constant 128 : index
  %n = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<4x256xf32>
  %either = scf.if %wanted -> tensor<4x256xf32> {
    %sums = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
      %start = arith.muli %chunk, %length : index
      %total = tix.reduce (%k < %length) identity(%zero : f32) {
        %i = arith.addi %start, %k : index
        %v = tix.load %x[%i, %j] : tensor<512x256xf32>
        tix.yield %v : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
    }
    %squares = tix.kernel (%chunk < %chunks, %j < %n) outs(%out = %e : tensor<4x256xf32>) {
      %start = arith.muli %chunk, %length : index
      %centre = tix.load %sums[%chunk, %j] : tensor<4x256xf32>
      %total = tix.reduce (%k < %length) identity(%zero : f32) {
        %i = arith.addi %start, %k : index
        %v = tix.load %x[%i, %j] : tensor<512x256xf32>
        %d = arith.subf %v, %centre : f32
        %s = arith.mulf %d, %d : f32
        tix.yield %s : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      tix.store %total, %out[%chunk, %j] : tensor<4x256xf32>
    }
    scf.yield %squares : tensor<4x256xf32>
  } else {
    scf.yield %otherwise : tensor<4x256xf32>
  }
  return %either : tensor<4x256xf32>
}
