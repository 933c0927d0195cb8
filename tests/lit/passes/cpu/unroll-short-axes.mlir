// RUN: opt-tool %s --unroll-short-axes | filecheck %s
// RUN: opt-tool %s --unroll-short-axes --tix-to-vec | filecheck %s --check-prefix=VEC

// CHECK-LABEL: @planes_to_pixels(
// CHECK: tix.kernel (%{{[^,]*}})
// CHECK-COUNT-3: tix.store
// VEC-LABEL: @planes_to_pixels(
// VEC-NOT: {{vec.gather|vec.scatter}}
// VEC: vec.shuffle
// VEC-NOT: {{vec.gather|vec.scatter}}
// VEC: return
func.func @planes_to_pixels(%x: tensor<3x64xf32>) -> tensor<64x3xf32> {
  %c3 = arith.constant 3 : index
  %c64 = arith.constant 64 : index
  %empty = tix.empty() : tensor<64x3xf32>
  %r = tix.kernel (%i < %c64, %j < %c3) outs(%o = %empty : tensor<64x3xf32>) {
    %v = tix.load %x[%j, %i] : tensor<3x64xf32>
    tix.store %v, %o[%i, %j] : tensor<64x3xf32>
  }
  return %r : tensor<64x3xf32>
}

// CHECK-LABEL: @pairs_over_their_sum(
// CHECK-NOT: {{tix.reduce|tix.for}}
// CHECK-COUNT-2: tix.load
// CHECK-NOT: {{tix.load|tix.reduce|tix.for}}
// CHECK: return
func.func @pairs_over_their_sum(%x: tensor<37x2xf32>) -> tensor<37x2xf32> {
  %c2 = arith.constant 2 : index
  %c37 = arith.constant 37 : index
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<37x2xf32>
  %r = tix.kernel (%i < %c37) outs(%o = %empty : tensor<37x2xf32>) {
    %sum = tix.reduce (%k < %c2) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<37x2xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %c2) {
      %v = tix.load %x[%i, %j] : tensor<37x2xf32>
      %share = arith.divf %v, %sum : f32
      tix.store %share, %o[%i, %j] : tensor<37x2xf32>
    }
  }
  return %r : tensor<37x2xf32>
}

// CHECK-LABEL: @keeps_rows_that_lie_far_apart(
// CHECK: tix.kernel (%i < %{{.*}}, %j < %{{.*}})
func.func @keeps_rows_that_lie_far_apart(%x: tensor<64x40xf32>) -> tensor<64x3xf32> {
  %c3 = arith.constant 3 : index
  %c64 = arith.constant 64 : index
  %empty = tix.empty() : tensor<64x3xf32>
  %r = tix.kernel (%i < %c64, %j < %c3) outs(%o = %empty : tensor<64x3xf32>) {
    %v = tix.load %x[%i, %j] : tensor<64x40xf32>
    tix.store %v, %o[%i, %j] : tensor<64x3xf32>
  }
  return %r : tensor<64x3xf32>
}

// CHECK-LABEL: @colours_to_planes(
// CHECK: tix.kernel (%{{[a-z_0-9]*}} < %{{[a-z_0-9]*}}) outs
// CHECK-COUNT-3: tix.store
func.func @colours_to_planes(%x: tensor<37x3xf32>) -> tensor<3x37xf32> {
  %c3 = arith.constant 3 : index
  %c37 = arith.constant 37 : index
  %empty = tix.empty() : tensor<3x37xf32>
  %r = tix.kernel (%c < %c3, %i < %c37) outs(%o = %empty : tensor<3x37xf32>) {
    %v = tix.load %x[%i, %c] : tensor<37x3xf32>
    tix.store %v, %o[%c, %i] : tensor<3x37xf32>
  }
  return %r : tensor<3x37xf32>
}
