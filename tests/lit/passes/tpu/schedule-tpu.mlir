// RUN: opt-tool %s --schedule-tpu | filecheck %s

// CHECK-LABEL: func @rows
// CHECK: tix.kernel {{.*}} lanes [128, 1024]
func.func @rows(%x: tensor<4096x1000xf32>) -> tensor<4096x1000xf32> {
  %c1000 = arith.constant 1000 : index
  %c4096 = arith.constant 4096 : index
  %e = tix.empty() : tensor<4096x1000xf32>
  %y = tix.kernel (%i < %c4096, %j < %c1000) outs(%out = %e : tensor<4096x1000xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4096x1000xf32>
    tix.store %v, %out[%i, %j] : tensor<4096x1000xf32>
  }
  return %y : tensor<4096x1000xf32>
}

// CHECK-LABEL: func @tiny_innermost
// CHECK: tix.kernel {{.*}} lanes [4096, 1]
func.func @tiny_innermost(%x: tensor<4096x3xf32>) -> tensor<3x4096xf32> {
  %c3 = arith.constant 3 : index
  %c4096 = arith.constant 4096 : index
  %e = tix.empty() : tensor<3x4096xf32>
  %y = tix.kernel (%i < %c4096, %j < %c3) outs(%out = %e : tensor<3x4096xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4096x3xf32>
    tix.store %v, %out[%j, %i] : tensor<3x4096xf32>
  }
  return %y : tensor<3x4096xf32>
}

// CHECK-LABEL: func @scheduled
// CHECK: tix.kernel {{.*}} lanes [2, 4]
func.func @scheduled(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %c64 = arith.constant 64 : index
  %e = tix.empty() : tensor<64x64xf32>
  %y = tix.kernel (%i < %c64, %j < %c64) outs(%out = %e : tensor<64x64xf32>) lanes [2, 4] {
    %v = tix.load %x[%i, %j] : tensor<64x64xf32>
    tix.store %v, %out[%i, %j] : tensor<64x64xf32>
  }
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: func @product
// CHECK: tix.kernel {{.*}} lanes [1, 256, 256]
// CHECK: tix.reduce {{.*}} lanes [256]
func.func @product(%a: tensor<4x512x512xf32>, %b: tensor<4x512x512xf32>) -> tensor<4x512x512xf32> {
  %c4 = arith.constant 4 : index
  %n = arith.constant 512 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<4x512x512xf32>
  %y = tix.kernel (%h < %c4, %i < %n, %j < %n) outs(%out = %e : tensor<4x512x512xf32>) {
    %sum = tix.reduce (%k < %n) identity(%zero : f32) {
      %left = tix.load %a[%h, %i, %k] : tensor<4x512x512xf32>
      %right = tix.load %b[%h, %k, %j] : tensor<4x512x512xf32>
      %term = arith.mulf %left, %right : f32
      tix.yield %term : f32
    } merge (%s, %t) {
      %u = arith.addf %s, %t : f32
      tix.yield %u : f32
    }
    tix.store %sum, %out[%h, %i, %j] : tensor<4x512x512xf32>
  }
  return %y : tensor<4x512x512xf32>
}
