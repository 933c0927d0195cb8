// RUN: opt-tool %s --tix-to-vec | filecheck %s

// CHECK-LABEL: @main_loop_and_tail(
// CHECK: scf.for
// CHECK: math.exp %{{.*}} : vector<8xf32>
// CHECK: vec.mask %c3{{.*}} : vector<4xi1>
// CHECK: vec.load %{{.*}} mask
// CHECK: vec.store %{{.*}} mask
func.func @main_loop_and_tail(%x: tensor<19xf32>) -> tensor<19xf32> {
  %c19 = arith.constant 19 : index
  %r_empty = tix.empty() : tensor<19xf32>
  %r = tix.kernel (%i < %c19) outs(%o = %r_empty : tensor<19xf32>) lanes [8] {
    %e = tix.load %x[%i] : tensor<19xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i] : tensor<19xf32>
  }
  return %r : tensor<19xf32>
}

// CHECK-LABEL: @whole_vectors_need_no_mask(
// CHECK-NOT: vec.mask
// CHECK: return
func.func @whole_vectors_need_no_mask(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) lanes [8] {
    %e = tix.load %x[%j] : tensor<40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @reversal(
// CHECK: vec.load
// CHECK-NEXT: vec.shuffle %{{.*}} [7, 6, 5, 4, 3, 2, 1, 0]
func.func @reversal(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) lanes [8] {
    %p = arith.subi %c39, %j : index
    %e = tix.load %x[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @gather_is_checked_first(
// CHECK: vec.any
// CHECK: cf.assert %{{.*}}, "bad id"
// CHECK: vec.gather %{{.*}} : vector<4xi32>]
func.func @gather_is_checked_first(%x: tensor<40xf32>, %ids: tensor<4xindex>) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xf32>) lanes [4] {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c40, "bad id"
    %v = tix.load %x[%row] : tensor<40xf32>
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @guard_between_vectors_is_a_branch(
// CHECK-NOT: vec.mask
// CHECK: scf.if
func.func @guard_between_vectors_is_a_branch(%x: tensor<16xf32>) -> tensor<40xf32> {
  %c16 = arith.constant 16 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) lanes [8] {
    %in = arith.cmpi slt, %j, %c16 : index
    %v = scf.if %in -> f32 {
      %e = tix.load %x[%j] : tensor<16xf32>
      scf.yield %e : f32
    } else {
      scf.yield %zero : f32
    }
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @guard_within_a_vector_is_a_mask(
// CHECK: %[[MASK:.*]] = vec.mask
// CHECK: vec.load %{{.*}} mask %[[MASK]]
func.func @guard_within_a_vector_is_a_mask(%x: tensor<19xf32>) -> tensor<40xf32> {
  %c19 = arith.constant 19 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) lanes [8] {
    %in = arith.cmpi slt, %j, %c19 : index
    %v = scf.if %in -> f32 {
      %e = tix.load %x[%j] : tensor<19xf32>
      scf.yield %e : f32
    } else {
      scf.yield %zero : f32
    }
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @transpose(
// CHECK: vec.transpose 16 %x
func.func @transpose(%x: tensor<19x40xf32>) -> tensor<40x19xf32> {
  %c19 = arith.constant 19 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40x19xf32>
  %r = tix.kernel (%i < %c40, %j < %c19) outs(%o = %r_empty : tensor<40x19xf32>) lanes [16, 16] {
    %v = tix.load %x[%j, %i] : tensor<19x40xf32>
    tix.store %v, %o[%i, %j] : tensor<40x19xf32>
  }
  return %r : tensor<40x19xf32>
}

// CHECK-LABEL: @dot_product(
// CHECK: math.fma
// CHECK: vec.extract
func.func @dot_product(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %n = tix.dim %x[0] : tensor<?xf32>
  %r_empty = tix.empty() : tensor<f32>
  %r = tix.kernel () outs(%o = %r_empty : tensor<f32>) {
    %v = tix.reduce (%k < %n) identity(%zero : f32) {
      %e = tix.load %x[%k] : tensor<?xf32>
      %t = arith.mulf %e, %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[] : tensor<f32>
  }
  return %r : tensor<f32>
}

// CHECK-LABEL: @keeps_host_code(
// CHECK-NEXT: arith.addi
func.func @keeps_host_code(%n: index) -> index {
  %r = arith.addi %n, %n : index
  return %r : index
}

// CHECK-LABEL: @scan_by_shuffles(
// CHECK: scf.for {{.*}} -> (f64)
// CHECK: vec.shuffle %{{[a-z0-9_]+}} [0, 0, 2, 2,
// CHECK-NEXT: arith.addf
// CHECK: vec.extract %{{[a-z0-9_]+}}[63]
func.func @scan_by_shuffles(%x: tensor<4x256xf32>) -> tensor<4x256xf32> {
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant -0.0 : f32
  %y_empty = tix.empty() : tensor<4x256xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x256xf32>) {
    tix.scan (%k < %c256) {
      %v = tix.load %x[%i, %k] : tensor<4x256xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x256xf32>
    }
  }
  return %y : tensor<4x256xf32>
}

// CHECK-LABEL: @scatter_of_rows(
// CHECK: cf.assert
// CHECK: vec.prefetch
// CHECK: vec.load {{.*}} -> vector<32xf32>
// CHECK: vec.load {{.*}} -> vector<32xf32>
// CHECK: arith.addf {{.*}} : vector<32xf32>
// CHECK: vec.store
func.func @scatter_of_rows(%x: tensor<4x256xf32>, %ids: tensor<4xindex>) -> tensor<4x256xf32> {
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %y = tix.kernel (%i < %c4, %j < %c256) outs(%o = %x : tensor<4x256xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %x[%i, %j] : tensor<4x256xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x256xf32>
  }
  return %y : tensor<4x256xf32>
}

// CHECK-LABEL: @only_an_imminent_prefetch_fills_the_first_cache(
// CHECK: vec.prefetch %x{{.*}} level 1
// CHECK: vec.prefetch %y{{.*}} level 2
func.func @only_an_imminent_prefetch_fills_the_first_cache(%x: memref<64xf32>, %y: memref<64xf32>) {
  %c64 = arith.constant 64 : index
  tix.kernel (%i < %c64) {
    tix.prefetch %x[%i] imminent : memref<64xf32>
    tix.prefetch %y[%i] : memref<64xf32>
    %v = tix.load %x[%i] : memref<64xf32>
    tix.store %v, %y[%i] : memref<64xf32>
  }
  return
}
