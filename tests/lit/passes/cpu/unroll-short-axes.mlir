// RUN: opt-tool %s --unroll-short-axes=target=avx2 | filecheck %s
// RUN: opt-tool %s --unroll-short-axes=target=avx2 --tix-to-vec | filecheck %s --check-prefix=VEC

// CHECK-LABEL: @planes_to_pixels(
// CHECK: tix.for (%[[P:.*]] < %c96) lanes [128]
// CHECK: arith.remui %[[P]], %c3
// VEC-LABEL: @planes_to_pixels(
// VEC-NOT: {{vec.gather|vec.scatter}}
// VEC: {{vec.shuffle|vec.pick}}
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
// CHECK-NOT: tix.reduce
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

// CHECK-LABEL: @colours_to_planes(
// CHECK: tix.for (%{{.*}} < %c111)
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

// CHECK-LABEL: @cases_share_their_loads(
// CHECK-COUNT-2: tix.load
// CHECK-NOT: {{tix.load|arith.select}}
// CHECK: return
func.func @cases_share_their_loads(%x: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %empty = tix.empty() : tensor<2x64xf32>
  %r = tix.kernel (%i < %c2, %j < %c64) outs(%o = %empty : tensor<2x64xf32>) {
    %a = tix.load %x[%c0, %j] : tensor<2x64xf32>
    %b = tix.load %x[%c1, %j] : tensor<2x64xf32>
    %sum = arith.addf %a, %b : f32
    %difference = arith.subf %a, %b : f32
    %first = arith.cmpi eq, %i, %c0 : index
    %v = arith.select %first, %sum, %difference : f32
    tix.store %v, %o[%i, %j] : tensor<2x64xf32>
  }
  return %r : tensor<2x64xf32>
}

// CHECK-LABEL: @keeps_cases_with_loads_of_their_own(
// CHECK: tix.kernel (%i < %c2, %j < %c64)
// CHECK: arith.select
func.func @keeps_cases_with_loads_of_their_own(%x: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %empty = tix.empty() : tensor<2x64xf32>
  %r = tix.kernel (%i < %c2, %j < %c64) outs(%o = %empty : tensor<2x64xf32>) {
    %a = tix.load %x[%i, %j] : tensor<2x64xf32>
    %b = tix.load %x[%c1, %j] : tensor<2x64xf32>
    %sum = arith.addf %a, %b : f32
    %difference = arith.subf %a, %b : f32
    %first = arith.cmpi eq, %i, %c0 : index
    %v = arith.select %first, %sum, %difference : f32
    tix.store %v, %o[%i, %j] : tensor<2x64xf32>
  }
  return %r : tensor<2x64xf32>
}

// CHECK-LABEL: @dynamic_axis_within_one_box(
// CHECK: tix.empty
// CHECK: %[[N:.*]] = arith.minsi
// CHECK: tix.for (%{{.*}} < %[[N]]) lanes
func.func @dynamic_axis_within_one_box(%x: tensor<?x56x5xf32>) -> tensor<56x?xf32> {
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c56 = arith.constant 56 : index
  %rows = tix.dim %x[0] : tensor<?x56x5xf32>
  %has_rows = arith.cmpi sge, %rows, %c1 : index
  cf.assert %has_rows, "empty"
  %n = arith.minsi %c5, %rows : index
  %empty = tix.empty(%n) : tensor<56x?xf32>
  %r = tix.kernel (%i < %c56, %j < %n) outs(%o = %empty : tensor<56x?xf32>) {
    %v = tix.load %x[%j, %i, %j] : tensor<?x56x5xf32>
    tix.store %v, %o[%i, %j] : tensor<56x?xf32>
  }
  return %r : tensor<56x?xf32>
}
