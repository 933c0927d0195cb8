// RUN: opt-tool %s --inline | filecheck %s
// RUN: opt-tool %s --inline=layers=true | filecheck %s --check-prefix=LAYERS

// CHECK-LABEL: @calls_twice
// CHECK-COUNT-2: math.exp
// CHECK-NOT: @exponential
func.func @calls_twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = func.call @exponential(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = func.call @exponential(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

func.func private @exponential(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @keeps_a_shared_layer
// CHECK: tix.call @layer
// LAYERS-LABEL: @keeps_a_shared_layer
// LAYERS: %[[OUT:.*]] = tix.alloc
// LAYERS-NEXT: tix.kernel
// LAYERS: tix.store %{{.*}}, %[[OUT]][]
// LAYERS-NOT: @layer
func.func @keeps_a_shared_layer(%x: memref<f32>) -> memref<f32> {
  %y = tix.alloc() : memref<f32>
  tix.call @layer(%x : memref<f32>) outs(%y : memref<f32>)
  return %y : memref<f32>
}

func.func private @layer(%x: memref<f32>) -> memref<f32> {
  %y = tix.alloc() : memref<f32>
  tix.kernel () {
    %v = tix.load %x[] : memref<f32>
    tix.store %v, %y[] : memref<f32>
  }
  return %y : memref<f32>
}
