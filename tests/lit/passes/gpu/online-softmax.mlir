// RUN: opt-tool %s --pass-pipeline=online-softmax | filecheck %s

// CHECK-LABEL: @long_row
// CHECK: %{{.*}}, %{{.*}} = tix.reduce (%{{.*}} < %c8000) identity(%{{.*}} : f32, %{{.*}} : f32)
// CHECK-NEXT: tix.reduce (%{{.*}} < %c4)
// CHECK: arith.maximumf
// CHECK: tix.reduce (%{{.*}} < %c4)
// CHECK: math.fma
// CHECK-NOT: tix.reduce
// CHECK: math.exp %{{[0-9]+}} : f32
// CHECK-NEXT: %result = arith.mulf
func.func @long_row(%x: tensor<8x32000xf32>) -> tensor<8xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 32000 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %e = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xf32>) {
    %top = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x32000xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x32000xf32>
      %d = arith.subf %v, %top : f32
      %p = math.exp %d : f32
      tix.yield %p : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @row_in_registers
// CHECK: %top = tix.reduce
// CHECK: %result = tix.reduce
func.func @row_in_registers(%x: tensor<8x4096xf32>) -> tensor<8xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 4096 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %e = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xf32>) {
    %top = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x4096xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x4096xf32>
      %d = arith.subf %v, %top : f32
      %p = math.exp %d : f32
      tix.yield %p : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @maximum_of_other_data
// CHECK: %top = tix.reduce
// CHECK: %result = tix.reduce
func.func @maximum_of_other_data(%x: tensor<8x32000xf32>, %y: tensor<8x32000xf32>) -> tensor<8xf32> {
  %m = arith.constant 8 : index
  %n = arith.constant 32000 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %e = tix.empty() : tensor<8xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xf32>) {
    %top = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<8x32000xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %y[%i, %k] : tensor<8x32000xf32>
      %d = arith.subf %v, %top : f32
      %p = math.exp %d : f32
      tix.yield %p : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}
