// RUN: opt-tool %s --share-layers | filecheck %s
// RUN: opt-tool %s --share-layers --linalg-to-tix --bufferize | opt-tool | filecheck %s --check-prefix=BUFFERS

// CHECK-LABEL: @three_layers
// CHECK-NEXT: %[[A:.*]] = tix.call @three_layers_layer(%h0, %w0 :
// CHECK-NEXT: %[[B:.*]] = tix.call @three_layers_layer(%[[A]], %w1 :
// CHECK-NEXT: %[[C:.*]] = tix.call @three_layers_layer(%[[B]], %w2 :
// CHECK-NEXT: return %[[C]]
// BUFFERS-LABEL: @three_layers
// BUFFERS-COUNT-3: tix.call @three_layers_layer({{.*}}) outs(
func.func @three_layers(%h0: tensor<4x4xf32>, %w0: tensor<4x4xf32>, %w1: tensor<4x4xf32>, %w2: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p0 = linalg.matmul ins(%h0, %w0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h1 = math.tanh %p0 : tensor<4x4xf32>
  %p1 = linalg.matmul ins(%h1, %w1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h2 = math.tanh %p1 : tensor<4x4xf32>
  %p2 = linalg.matmul ins(%h2, %w2 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h3 = math.tanh %p2 : tensor<4x4xf32>
  return %h3 : tensor<4x4xf32>
}

// CHECK-LABEL: @keeps_two_layers
// CHECK-NOT: tix.call
func.func @keeps_two_layers(%h0: tensor<4x4xf32>, %w0: tensor<4x4xf32>, %w1: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p0 = linalg.matmul ins(%h0, %w0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h1 = math.tanh %p0 : tensor<4x4xf32>
  %p1 = linalg.matmul ins(%h1, %w1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h2 = math.tanh %p1 : tensor<4x4xf32>
  return %h2 : tensor<4x4xf32>
}

// CHECK-LABEL: @keeps_layers_with_constants_of_their_own
// CHECK-NOT: tix.call
func.func @keeps_layers_with_constants_of_their_own(%h0: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %w0 = arith.constant dense<[[0.5, 0.0, 0.25, 0.0], [0.5, 0.0, 0.25, 0.0], [0.5, 0.0, 0.25, 0.0], [0.5, 0.0, 0.25, 0.0]]> : tensor<4x4xf32>
  %w1 = arith.constant dense<[[0.5, 0.0, 0.25, 1.0], [0.5, 0.0, 0.25, 1.0], [0.5, 0.0, 0.25, 1.0], [0.5, 0.0, 0.25, 1.0]]> : tensor<4x4xf32>
  %w2 = arith.constant dense<[[0.5, 0.0, 0.25, 2.0], [0.5, 0.0, 0.25, 2.0], [0.5, 0.0, 0.25, 2.0], [0.5, 0.0, 0.25, 2.0]]> : tensor<4x4xf32>
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p0 = linalg.matmul ins(%h0, %w0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h1 = math.tanh %p0 : tensor<4x4xf32>
  %p1 = linalg.matmul ins(%h1, %w1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h2 = math.tanh %p1 : tensor<4x4xf32>
  %p2 = linalg.matmul ins(%h2, %w2 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h3 = math.tanh %p2 : tensor<4x4xf32>
  return %h3 : tensor<4x4xf32>
}

// CHECK-LABEL: @keeps_layers_that_are_wired_otherwise
// CHECK-NOT: tix.call
func.func @keeps_layers_that_are_wired_otherwise(%h0: tensor<4x4xf32>, %w0: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p0 = linalg.matmul ins(%h0, %w0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h1 = math.tanh %p0 : tensor<4x4xf32>
  %p1 = linalg.matmul ins(%h1, %h1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h2 = math.tanh %p1 : tensor<4x4xf32>
  %p2 = linalg.matmul ins(%h2, %w0 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %h3 = math.tanh %p2 : tensor<4x4xf32>
  return %h3 : tensor<4x4xf32>
}

// CHECK-LABEL: func.func private @three_layers_layer
// CHECK-NEXT: arith.constant
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: math.tanh
// CHECK-NEXT: return
