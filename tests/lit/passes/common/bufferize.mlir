// RUN: opt-tool %s --bufferize | filecheck %s

// CHECK-LABEL: @dead_temporary_serves_again(
// CHECK: %[[A:.*]] = tix.alloc
// CHECK: %[[B:.*]] = tix.alloc
// CHECK-NOT: tix.alloc
// CHECK: return %[[A]]
func.func @dead_temporary_serves_again(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %a_empty = tix.empty() : tensor<40xf32>
  %a = tix.kernel (%j < %c40) outs(%o = %a_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %x[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  %b_empty = tix.empty() : tensor<40xf32>
  %b = tix.kernel (%j < %c40) outs(%o = %b_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %a[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %b[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @live_temporary_is_not_reused(
// CHECK-COUNT-3: tix.alloc
func.func @live_temporary_is_not_reused(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %a_empty = tix.empty() : tensor<40xf32>
  %a = tix.kernel (%j < %c40) outs(%o = %a_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %x[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  %b_empty = tix.empty() : tensor<40xf32>
  %b = tix.kernel (%j < %c40) outs(%o = %b_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %a[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %p = tix.load %a[%j] : tensor<40xf32>
    %q = tix.load %b[%j] : tensor<40xf32>
    %v = arith.subf %p, %q : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @argument_is_copied_before_an_update(
// CHECK: %[[COPY:.*]] = tix.alloc
// CHECK: tix.load %x
// CHECK: tix.store %one, %[[COPY]]
// CHECK: return %[[COPY]]
func.func @argument_is_copied_before_an_update(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c3 = arith.constant 3 : index
  %one = arith.constant 1.0 : f32
  %r = tix.kernel () outs(%o = %x : tensor<40xf32>) {
    tix.store %one, %o[%c3] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @each_result_has_its_own_buffer(
// CHECK-COUNT-3: tix.alloc
func.func @each_result_has_its_own_buffer(%x: tensor<40xf32>) -> (tensor<40xf32>, tensor<40xf32>, tensor<40xf32>) {
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %p = arith.subi %c39, %j : index
    %e = tix.load %x[%p] : tensor<40xf32>
    %v = arith.negf %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r, %r, %x : tensor<40xf32>, tensor<40xf32>, tensor<40xf32>
}

// CHECK-LABEL: @keeps_buffers(
// CHECK: return %y
func.func @keeps_buffers(%x: memref<4x40xf32>) -> memref<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<4x40xf32>
  tix.kernel (%i < %c4) {
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %e = tix.load %x[%i, %k] : memref<4x40xf32>
      %t = math.absf %e : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<4x40xf32>
      %t = math.absf %e : f32
      %v = arith.divf %t, %s : f32
      tix.store %v, %y[%i, %j] : memref<4x40xf32>
    }
  }
  return %y : memref<4x40xf32>
}

// CHECK-LABEL: @scatter_in_place(
// CHECK: %[[Y:[a-z0-9_]+]] = tix.alloc
// CHECK-NOT: tix.alloc
// CHECK: tix.scatter addf %v{{.*}}, %[[Y]][
func.func @scatter_in_place(%x: tensor<4x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %t_empty = tix.empty() : tensor<4x40xf32>
  %t = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t_empty : tensor<4x40xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  %y = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t : tensor<4x40xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x40xf32>
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @scatter_that_reads_its_destination(
// CHECK: %[[T:[a-z0-9_]+]] = tix.alloc
// CHECK: %[[Y:[a-z0-9_]+]] = tix.alloc
// CHECK: tix.check
// CHECK-NEXT: tix.load %[[T]][
// CHECK-NEXT: tix.scatter addf %v{{.*}}, %[[Y]][
func.func @scatter_that_reads_its_destination(%x: tensor<4x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %t_empty = tix.empty() : tensor<4x40xf32>
  %t = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t_empty : tensor<4x40xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  %y = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t : tensor<4x40xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %t[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x40xf32>
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @swaps_two_buffers_in_a_loop
// CHECK: %[[FIRST:.*]] = tix.alloc
// CHECK: %[[SECOND:.*]] = tix.alloc
// CHECK: scf.for {{.*}} iter_args(%[[NEW:[a-z0-9_]+]] = %[[SECOND]], %[[OLD:[a-z0-9_]+]] = %[[FIRST]])
// CHECK-NEXT: tix.kernel
// CHECK: tix.load %[[OLD]]
// CHECK: tix.store %{{.*}}, %[[NEW]]
// CHECK-NEXT: }
// CHECK-NEXT: scf.yield %[[OLD]], %[[NEW]]
func.func @swaps_two_buffers_in_a_loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %r = scf.for %t = %c0 to %n step %c1 iter_args(%a = %x) -> (tensor<4xf32>) {
    %e = tix.empty() : tensor<4xf32>
    %b = tix.kernel (%i < %c4) outs(%o = %e : tensor<4xf32>) {
      %j = arith.xori %i, %c1 : index
      %v = tix.load %a[%j] : tensor<4xf32>
      tix.store %v, %o[%i] : tensor<4xf32>
    }
    scf.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @updates_one_buffer_in_a_loop
// CHECK: %[[ONLY:.*]] = tix.alloc
// CHECK-NOT: {{tix.alloc|iter_args}}
// CHECK: return %[[ONLY]]
func.func @updates_one_buffer_in_a_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %t = %c0 to %c3 step %c1 iter_args(%a = %x) -> (tensor<4xf32>) {
    %b = tix.kernel () outs(%o = %a : tensor<4xf32>) {
      %v = tix.load %x[%c3] : tensor<4xf32>
      tix.store %v, %o[%t] : tensor<4xf32>
    }
    scf.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @overwrites_a_donated_argument
// CHECK-SAME: (%[[X:[^:]*]]: memref<4xf32> {tix.donated = 0
// CHECK-NOT: tix.alloc
// CHECK: tix.store %{{.*}}, %[[X]]
// CHECK: return %[[X]]
func.func @overwrites_a_donated_argument(%x: tensor<4xf32> {tix.donated = 0}) -> tensor<4xf32> {
  %c4 = arith.constant 4 : index
  %e = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %e : tensor<4xf32>) {
    %v = tix.load %x[%i] : tensor<4xf32>
    %n = arith.negf %v : f32
    tix.store %n, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @reads_a_donated_argument_elsewhere
// CHECK-SAME: (%[[X:[^:]*]]: memref<4xf32> {tix.donated = 0
// CHECK: %[[NEW:.*]] = tix.alloc
// CHECK: tix.store %{{.*}}, %[[NEW]]
// CHECK: tix.load %[[NEW]]
// CHECK: tix.store %{{.*}}, %[[X]]
// CHECK: return %[[X]]
func.func @reads_a_donated_argument_elsewhere(%x: tensor<4xf32> {tix.donated = 0}) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %e = tix.empty() : tensor<4xf32>
  %r = tix.kernel (%i < %c4) outs(%o = %e : tensor<4xf32>) {
    %j = arith.xori %i, %c1 : index
    %v = tix.load %x[%j] : tensor<4xf32>
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
