// RUN: %roundtrip | filecheck %s
// RUN: %if mlir-opt %{ mlir-opt %s > %t && %roundtrip | mlir-opt | diff %t - %}

// CHECK-LABEL: @flags
func.func @flags(%x: f32, %i: i32) {
  // CHECK-NEXT: arith.truncf %x to_nearest_even fastmath<fast> : f32 to bf16
  %0 = arith.truncf %x to_nearest_even fastmath<fast> : f32 to bf16
  // CHECK-NEXT: arith.extf %x fastmath<contract> : f32 to f64
  %1 = arith.extf %x fastmath<contract> : f32 to f64
  // CHECK-NEXT: arith.trunci %i overflow<nsw> : i32 to i8
  %2 = arith.trunci %i overflow<nsw> : i32 to i8
  // CHECK-NEXT: arith.divsi %i, %i exact : i32
  %3 = arith.divsi %i, %i exact : i32
  // CHECK-NEXT: arith.cmpf olt, %x, %x fastmath<nnan> {note} : f32
  %4 = arith.cmpf olt, %x, %x fastmath<nnan> {note} : f32
  return
}

// CHECK-LABEL: @ops_that_xdsl_lacks
func.func @ops_that_xdsl_lacks(%x: bf16, %i: i32) {
  // CHECK-NEXT: arith.index_castui %i : i32 to index
  %0 = arith.index_castui %i : i32 to index
  // CHECK-NEXT: arith.remf %x, %x : bf16
  %1 = arith.remf %x, %x : bf16
  // CHECK-NEXT: math.erfc %x : bf16
  %2 = math.erfc %x : bf16
  // CHECK-NEXT: math.clampf %x to [%x, %x] : bf16
  %3 = math.clampf %x to [%x, %x] : bf16
  // CHECK-NEXT: math.sincos %x : bf16
  %4:2 = math.sincos %x : bf16
  // CHECK-NEXT: math.isnan %x : bf16
  %5 = math.isnan %x : bf16
  return
}

// CHECK-LABEL: @shaped
func.func @shaped(%v: vector<8xf32>, %t: tensor<?xi32>, %c: i1) {
  // CHECK-NEXT: %[[MASK:.*]] = arith.cmpf une, %v, %v : vector<8xf32>
  %0 = arith.cmpf une, %v, %v : vector<8xf32>
  // CHECK-NEXT: arith.select %[[MASK]], %v, %v : vector<8xi1>, vector<8xf32>
  %1 = arith.select %0, %v, %v : vector<8xi1>, vector<8xf32>
  // CHECK-NEXT: arith.select %c, %v, %v : vector<8xf32>
  %2 = arith.select %c, %v, %v : vector<8xf32>
  // CHECK-NEXT: arith.cmpi ult, %t, %t : tensor<?xi32>
  %3 = arith.cmpi ult, %t, %t : tensor<?xi32>
  // CHECK-NEXT: arith.sitofp %t : tensor<?xi32> to tensor<?xf16>
  %4 = arith.sitofp %t : tensor<?xi32> to tensor<?xf16>
  // CHECK-NEXT: arith.bitcast %v : vector<8xf32> to vector<8xi32>
  %5 = arith.bitcast %v : vector<8xf32> to vector<8xi32>
  return
}

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK-NEXT: dense<0xFF800000> : tensor<4096x4096xf32>
  %0 = arith.constant dense<0xFF800000> : tensor<4096x4096xf32>
  // CHECK-NEXT: dense<[0.000000e+00, -0.000000e+00]> : vector<2xf16>
  %1 = arith.constant dense<[0.0, -0.0]> : vector<2xf16>
  // CHECK-NEXT: dense<[0x4B800000, 0x7FC00001]> : tensor<2xf32>
  %2 = arith.constant dense<[16777216.0, 0x7FC00001]> : tensor<2xf32>
  // CHECK-NEXT: dense<[true, false, true]> : tensor<3xi1>
  %3 = arith.constant dense<"0x05"> : tensor<3xi1>
  // CHECK-NEXT: dense<[-1, -128]> : tensor<2xi8>
  %4 = arith.constant dense<[255, -128]> : tensor<2xi8>
  // CHECK-NEXT: dense<> : tensor<0x3xf32>
  %5 = arith.constant dense<> : tensor<0x3xf32>
  // CHECK-NEXT: dense<[1, -2]> : tensor<2xi4>
  %6 = arith.constant dense<[1, -2]> : tensor<2xi4>
  return
}

// CHECK-LABEL: @"gr\C3\B6\C3\9Fe"
func.func @"größe"(%i: index, %n: index, %c: i1) -> index {
  // CHECK-NEXT: cf.assert %c, "\22a\22 \\ \0A \E2\89\A4"
  cf.assert %c, "\"a\" \\ \n ≤"
  // CHECK-NEXT: affine.apply affine_map<(d0)[s0] -> ((d0 * s0))>(%i)[%n]
  %0 = affine.apply affine_map<(d0)[s0] -> (d0 * s0)>(%i)[%n]
  // CHECK-NEXT: affine.min affine_map<(d0) -> (d0, 4)>(%i)
  %1 = affine.min affine_map<(d0) -> (d0, 4)>(%i)
  // CHECK-NEXT: affine.max affine_map<()[s0] -> ((s0 floordiv 2), 0)>()[%n]
  %2 = affine.max affine_map<()[s0] -> (s0 floordiv 2, 0)>()[%n]
  // CHECK-NEXT: scf.if %c -> (index) {
  %3 = scf.if %c -> index {
    scf.yield %0 : index
  } else {
    scf.yield %1 : index
  }
  return %3 : index
}
