// RUN: opt-tool %s --set-layouts='strides=1x4,""' | filecheck %s

// CHECK-LABEL: @column_major(
// CHECK-SAME: %x: tensor<4x40xf32, strided<[1, 4]>>, %y: tensor<40xf32>)
// CHECK: tix.load %x[%{{.*}}] : tensor<4x40xf32, strided<[1, 4]>>
// CHECK: tix.load %y[%{{.*}}] : tensor<40xf32>
func.func @column_major(%x: tensor<4x40xf32>, %y: tensor<40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %p = tix.load %x[%i, %j] : tensor<4x40xf32>
    %q = tix.load %y[%j] : tensor<40xf32>
    %v = arith.addf %p, %q : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r : tensor<4x40xf32>
}
