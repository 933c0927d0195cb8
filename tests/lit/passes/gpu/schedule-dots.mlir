// RUN: opt-tool %s --pass-pipeline=linalg-to-tix,widen,fuse,canonicalize,schedule-dots | filecheck %s

// CHECK-LABEL: @large
// CHECK: tix.kernel {{.*}} lanes [128, 128] attributes {warps = 4 : i64, group = 16 : i64}
// CHECK-NEXT: tix.reduce {{.*}} lanes [64] attributes {stages = 3 : i64}
func.func @large(%a: tensor<4096x512xbf16>, %b: tensor<512x4096xbf16>) -> tensor<4096x4096xbf16> {
  %zero = arith.constant 0.0 : bf16
  %e = tensor.empty() : tensor<4096x4096xbf16>
  %z = linalg.fill ins(%zero : bf16) outs(%e : tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  %r = linalg.matmul ins(%a, %b : tensor<4096x512xbf16>, tensor<512x4096xbf16>) outs(%z : tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  return %r : tensor<4096x4096xbf16>
}

// CHECK-LABEL: @long_sum
// CHECK: tix.empty() : tensor<32x16x32xf32>
// CHECK: tix.kernel (%{{.*}} < %c32{{.*}}, %{{.*}} < %c16, %{{.*}} < %c32{{.*}}) {{.*}} lanes [1, 16, 32]
// CHECK: tix.reduce (%{{.*}} < %c256)
// CHECK: tix.kernel
// CHECK-NOT: lanes
// CHECK: tix.reduce (%{{.*}} < %c32{{.*}})
func.func @long_sum(%a: tensor<16x8192xf32>, %b: tensor<8192x32xf32>) -> tensor<16x32xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<16x32xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<16x32xf32>) -> tensor<16x32xf32>
  %r = linalg.matmul ins(%a, %b : tensor<16x8192xf32>, tensor<8192x32xf32>) outs(%z : tensor<16x32xf32>) -> tensor<16x32xf32>
  return %r : tensor<16x32xf32>
}

// CHECK-LABEL: @no_dot_for_the_type
// CHECK: tix.kernel {{.*}} lanes [32, 32]
// CHECK-NEXT: tix.reduce {{.*}} lanes [1] attributes {unroll = 4 : i64}
func.func @no_dot_for_the_type(%a: tensor<64x64xi64>, %b: tensor<64x64xi64>) -> tensor<64x64xi64> {
  %zero = arith.constant 0 : i64
  %e = tensor.empty() : tensor<64x64xi64>
  %z = linalg.fill ins(%zero : i64) outs(%e : tensor<64x64xi64>) -> tensor<64x64xi64>
  %r = linalg.matmul ins(%a, %b : tensor<64x64xi64>, tensor<64x64xi64>) outs(%z : tensor<64x64xi64>) -> tensor<64x64xi64>
  return %r : tensor<64x64xi64>
}

// CHECK-LABEL: @convolution
// CHECK: tix.kernel (%{{.*}} < %c20, %{{.*}} < %c72) {{.*}} lanes [32, 32]
// CHECK: tix.reduce (%{{.*}} < %c45) {{.*}} lanes [32]
func.func @convolution(%x: tensor<2x5x8x8xf32>, %w: tensor<20x5x3x3xf32>) -> tensor<2x20x6x6xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<2x20x6x6xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<2x20x6x6xf32>) -> tensor<2x20x6x6xf32>
  %r = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<2x5x8x8xf32>, tensor<20x5x3x3xf32>)
      outs(%z : tensor<2x20x6x6xf32>) -> tensor<2x20x6x6xf32>
  return %r : tensor<2x20x6x6xf32>
}

// CHECK-LABEL: @few_terms
// CHECK-NOT: lanes
func.func @few_terms(%a: tensor<512x3xf32>, %b: tensor<3x512xf32>) -> tensor<512x512xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<512x512xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<512x512xf32>) -> tensor<512x512xf32>
  %r = linalg.matmul ins(%a, %b : tensor<512x3xf32>, tensor<3x512xf32>) outs(%z : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %r : tensor<512x512xf32>
}
