// RUN: opt-tool %s --pass-pipeline='linalg-to-tix,canonicalize,fuse-chains' | filecheck %s

// CHECK-LABEL: @two_products(
// CHECK: tix.kernel {{.*}} attributes {chain}
// CHECK-NEXT: tix.reduce (%{{.*}} < %c96)
// CHECK: tix.reduce (%{{.*}} < %c8)
// CHECK: math.tanh
// CHECK-NOT: tix.kernel
func.func @two_products(%q: tensor<16x8xf32>, %k: tensor<96x8xf32>, %v: tensor<96x8xf32>) -> tensor<16x8xf32> {
  %none = arith.constant dense<0.0> : tensor<16x96xf32>
  %s = linalg.generic {
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]} ins(%q, %k : tensor<16x8xf32>, tensor<96x8xf32>) outs(%none : tensor<16x96xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %term = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<16x96xf32>
  %p = math.tanh %s : tensor<16x96xf32>
  %start = arith.constant dense<0.0> : tensor<16x8xf32>
  %o = linalg.matmul ins(%p, %v : tensor<16x96xf32>, tensor<96x8xf32>) outs(%start : tensor<16x8xf32>) -> tensor<16x8xf32>
  return %o : tensor<16x8xf32>
}

// CHECK-LABEL: @keeps_a_middle_that_is_returned(
// CHECK-NOT: chain
// CHECK-COUNT-3: tix.kernel
// CHECK-NOT: chain
func.func @keeps_a_middle_that_is_returned(%q: tensor<16x8xf32>, %k: tensor<96x8xf32>, %v: tensor<96x8xf32>) -> (tensor<16x8xf32>, tensor<16x96xf32>) {
  %none = arith.constant dense<0.0> : tensor<16x96xf32>
  %s = linalg.generic {
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]} ins(%q, %k : tensor<16x8xf32>, tensor<96x8xf32>) outs(%none : tensor<16x96xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %term = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<16x96xf32>
  %p = math.tanh %s : tensor<16x96xf32>
  %start = arith.constant dense<0.0> : tensor<16x8xf32>
  %o = linalg.matmul ins(%p, %v : tensor<16x96xf32>, tensor<96x8xf32>) outs(%start : tensor<16x8xf32>) -> tensor<16x8xf32>
  return %o, %p : tensor<16x8xf32>, tensor<16x96xf32>
}

// CHECK-LABEL: @keeps_short_rows(
// CHECK-NOT: chain
// CHECK-COUNT-3: tix.kernel
// CHECK-NOT: chain
func.func @keeps_short_rows(%q: tensor<16x8xf32>, %k: tensor<24x8xf32>, %v: tensor<24x8xf32>) -> tensor<16x8xf32> {
  %none = arith.constant dense<0.0> : tensor<16x24xf32>
  %s = linalg.generic {
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]} ins(%q, %k : tensor<16x8xf32>, tensor<24x8xf32>) outs(%none : tensor<16x24xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %term = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<16x24xf32>
  %p = math.tanh %s : tensor<16x24xf32>
  %start = arith.constant dense<0.0> : tensor<16x8xf32>
  %o = linalg.matmul ins(%p, %v : tensor<16x24xf32>, tensor<24x8xf32>) outs(%start : tensor<16x8xf32>) -> tensor<16x8xf32>
  return %o : tensor<16x8xf32>
}
