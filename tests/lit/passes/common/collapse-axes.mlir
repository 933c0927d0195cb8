// RUN: opt-tool %s --collapse-axes | filecheck %s

// CHECK-LABEL: @contiguous_axes(
// CHECK: tix.kernel (%{{[a-z_0-9]+}} < %c160) outs
func.func @contiguous_axes(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @order_and_nesting(
// CHECK: tix.kernel (%{{.*}} < %c4, %{{.*}} < %c40) outs
// CHECK-NOT: tix.for
// CHECK: return
func.func @order_and_nesting(%x: tensor<40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %v = tix.load %x[%j] : tensor<40xf32>
    tix.for (%i < %c4) {
      tix.store %v, %o[%i, %j] : tensor<4x40xf32>
    }
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @division_becomes_two_axes(
// CHECK: tix.kernel (%{{.*}} < %c10, %{{.*}} < %c4{{.*}}) outs
func.func @division_becomes_two_axes(%x: tensor<4xf32>) -> tensor<40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %p = arith.remui %j, %c4 : index
    %v = tix.load %x[%p] : tensor<4xf32>
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @keeps_axes_that_a_broadcast_separates(
// CHECK: tix.kernel (%{{.*}} < %c4, %{{.*}} < %c40) outs
func.func @keeps_axes_that_a_broadcast_separates(%x: tensor<4x40xf32>, %y: tensor<40xf32>) -> tensor<4x40xf32> {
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

// CHECK-LABEL: @keeps_the_axis_of_a_scan(
// CHECK: tix.kernel (%i < %c4)
// CHECK-NEXT: tix.scan
func.func @keeps_the_axis_of_a_scan(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @scatter_with_a_combiner_follows_memory(
// CHECK: tix.kernel (%{{[a-z0-9_]+}} < %c4{{(_[0-9]+)?}}, %{{[a-z0-9_]+}} < %c40{{[a-z0-9_]*}})
func.func @scatter_with_a_combiner_follows_memory(%x: tensor<4xf32>, %ids: tensor<4x40xindex>, %u: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %y = tix.kernel (%j < %c40, %i < %c4) outs(%o = %x : tensor<4xf32>) {
    %id = tix.load %ids[%i, %j] : tensor<4x40xindex>
    %at = tix.check %id < %c4, "bad id"
    %v = tix.load %u[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%at] : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @keeps_the_order_of_a_plain_scatter(
// CHECK: tix.kernel (%j < %c40, %i < %c4)
func.func @keeps_the_order_of_a_plain_scatter(%x: tensor<4xf32>, %ids: tensor<4x40xindex>, %u: tensor<4x40xf32>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %y = tix.kernel (%j < %c40, %i < %c4) outs(%o = %x : tensor<4xf32>) {
    %id = tix.load %ids[%i, %j] : tensor<4x40xindex>
    %at = tix.check %id < %c4, "bad id"
    %v = tix.load %u[%i, %j] : tensor<4x40xf32>
    tix.scatter %v, %o[%at] : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// The channels stay outside the rows, although the filter's stride along them is the shorter.
// CHECK-LABEL: @keeps_the_order_of_the_image_beside_a_small_filter(
// CHECK: tix.kernel (%c < %c5, %i < %c4, %j < %c30)
func.func @keeps_the_order_of_the_image_beside_a_small_filter(%x: tensor<5x5x32xf32>, %w: tensor<5x3xf32>) -> tensor<5x4x30xf32> {
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c30 = arith.constant 30 : index
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<5x4x30xf32>
  %y = tix.kernel (%c < %c5, %i < %c4, %j < %c30) outs(%o = %empty : tensor<5x4x30xf32>) {
    %sum = tix.reduce (%k < %c3) identity(%zero : f32) {
      %column = arith.addi %j, %k : index
      %pixel = tix.load %x[%c, %i, %column] : tensor<5x5x32xf32>
      %weight = tix.load %w[%c, %k] : tensor<5x3xf32>
      %term = arith.addf %pixel, %weight : f32
      tix.yield %term : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %sum, %o[%c, %i, %j] : tensor<5x4x30xf32>
  }
  return %y : tensor<5x4x30xf32>
}
