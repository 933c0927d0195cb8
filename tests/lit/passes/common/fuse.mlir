// RUN: opt-tool %s --fuse | filecheck %s

// CHECK-LABEL: @chain_through_a_transpose(
// CHECK: tix.kernel (%[[I:.*]] < %c40, %[[J:.*]] < %c4)
// CHECK-NEXT: tix.load %x[%[[J]], %[[I]]]
// CHECK-NEXT: math.exp
// CHECK-NEXT: math.tanh
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @chain_through_a_transpose(%x: tensor<4x40xf32>) -> tensor<40x4xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %e1_empty = tix.empty() : tensor<4x40xf32>
  %e1 = tix.kernel (%i < %c4, %j < %c40) outs(%o = %e1_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  %r_empty = tix.empty() : tensor<40x4xf32>
  %r = tix.kernel (%i < %c40, %j < %c4) outs(%o = %r_empty : tensor<40x4xf32>) {
    %e = tix.load %e1[%j, %i] : tensor<4x40xf32>
    %v = math.tanh %e : f32
    tix.store %v, %o[%i, %j] : tensor<40x4xf32>
  }
  return %r : tensor<40x4xf32>
}

// CHECK-LABEL: @through_a_reduction(
// CHECK: tix.kernel (%{{[a-z_0-9]+}} < %c4) outs
// CHECK-NEXT: tix.reduce
// CHECK: math.exp
// CHECK: tix.for
// CHECK: math.exp
// CHECK: arith.divf
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @through_a_reduction(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %exp_empty = tix.empty() : tensor<4x40xf32>
  %exp = tix.kernel (%i < %c4, %j < %c40) outs(%o = %exp_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  %sum_empty = tix.empty() : tensor<4xf32>
  %sum = tix.kernel (%i < %c4) outs(%o = %sum_empty : tensor<4xf32>) {
    %v = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %exp[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %p = tix.load %exp[%i, %j] : tensor<4x40xf32>
    %q = tix.load %sum[%i] : tensor<4xf32>
    %v = arith.divf %p, %q : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @siblings(
// CHECK: , %{{.*}} = tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @siblings(%x: tensor<4x40xf32>) -> (tensor<4x40xf32>, tensor<4x40xf32>) {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  %s_empty = tix.empty() : tensor<4x40xf32>
  %s = tix.kernel (%i < %c4, %j < %c40) outs(%o = %s_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.tanh %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r, %s : tensor<4x40xf32>, tensor<4x40xf32>
}

// CHECK-LABEL: @returned_producer_is_stored_by_its_consumer(
// CHECK: tix.kernel
// CHECK: %[[E:.*]] = math.exp
// CHECK-NEXT: tix.store %[[E]]
// CHECK-NEXT: tix.yield %[[E]]
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @returned_producer_is_stored_by_its_consumer(%x: tensor<4x40xf32>) -> (tensor<4x40xf32>, tensor<4xf32>) {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %exp_empty = tix.empty() : tensor<4x40xf32>
  %exp = tix.kernel (%i < %c4, %j < %c40) outs(%o = %exp_empty : tensor<4x40xf32>) {
    %e = tix.load %x[%i, %j] : tensor<4x40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  %sum_empty = tix.empty() : tensor<4xf32>
  %sum = tix.kernel (%i < %c4) outs(%o = %sum_empty : tensor<4xf32>) {
    %v = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %exp[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  return %exp, %sum : tensor<4x40xf32>, tensor<4xf32>
}

// CHECK-LABEL: @keeps_costly_work_out_of_a_broadcast(
// CHECK-COUNT-2: tix.kernel
func.func @keeps_costly_work_out_of_a_broadcast(%x: tensor<4x40xf32>, %y: tensor<40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %exp_empty = tix.empty() : tensor<40xf32>
  %exp = tix.kernel (%j < %c40) outs(%o = %exp_empty : tensor<40xf32>) {
    %e = tix.load %y[%j] : tensor<40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  %r_empty = tix.empty() : tensor<4x40xf32>
  %r = tix.kernel (%i < %c4, %j < %c40) outs(%o = %r_empty : tensor<4x40xf32>) {
    %p = tix.load %x[%i, %j] : tensor<4x40xf32>
    %q = tix.load %exp[%j] : tensor<40xf32>
    %v = arith.addf %p, %q : f32
    tix.store %v, %o[%i, %j] : tensor<4x40xf32>
  }
  return %r : tensor<4x40xf32>
}

// Inlining would lose the checks of the other three ids.
// CHECK-LABEL: @keeps_a_gather_that_is_read_in_part(
// CHECK-COUNT-2: tix.kernel
func.func @keeps_a_gather_that_is_read_in_part(%x: tensor<40xf32>, %ids: tensor<4xindex>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %rows_empty = tix.empty() : tensor<4xf32>
  %rows = tix.kernel (%i < %c4) outs(%o = %rows_empty : tensor<4xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c40, "bad id"
    %v = tix.load %x[%row] : tensor<40xf32>
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  %r_empty = tix.empty() : tensor<f32>
  %r = tix.kernel () outs(%o = %r_empty : tensor<f32>) {
    %v = tix.load %rows[%c0] : tensor<4xf32>
    tix.store %v, %o[] : tensor<f32>
  }
  return %r : tensor<f32>
}

// CHECK-LABEL: @keeps_row_and_column_sums_apart(
// CHECK-COUNT-2: tix.kernel
func.func @keeps_row_and_column_sums_apart(%x: tensor<4x40xf32>) -> (tensor<4xf32>, tensor<40xf32>) {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %rows_empty = tix.empty() : tensor<4xf32>
  %rows = tix.kernel (%i < %c4) outs(%o = %rows_empty : tensor<4xf32>) {
    %v = tix.reduce (%k < %c40) identity(%zero : f32) {
      %t = tix.load %x[%i, %k] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%i] : tensor<4xf32>
  }
  %columns_empty = tix.empty() : tensor<40xf32>
  %columns = tix.kernel (%j < %c40) outs(%o = %columns_empty : tensor<40xf32>) {
    %v = tix.reduce (%k < %c4) identity(%zero : f32) {
      %t = tix.load %x[%k, %j] : tensor<4x40xf32>
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %rows, %columns : tensor<4xf32>, tensor<40xf32>
}

// CHECK-LABEL: @scan_takes_both_neighbours(
// CHECK: tix.kernel
// CHECK-NEXT: tix.scan
// CHECK: math.tanh
// CHECK: tix.prefix
// CHECK: arith.negf
// CHECK-NOT: tix.kernel
func.func @scan_takes_both_neighbours(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %t_empty = tix.empty() : tensor<4x40xf32>
  %t = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t_empty : tensor<4x40xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    %w = math.tanh %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  %u_empty = tix.empty() : tensor<4x40xf32>
  %u = tix.kernel (%i < %c4) outs(%o = %u_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %back = arith.subi %c39, %k : index
      %v = tix.load %t[%i, %back] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %back] : tensor<4x40xf32>
    }
  }
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4, %j < %c40) outs(%o = %y_empty : tensor<4x40xf32>) {
    %v = tix.load %u[%i, %j] : tensor<4x40xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @two_scans_in_one_loop(
// CHECK: tix.scan
// CHECK: tix.prefix
// CHECK-NOT: tix.scan
// CHECK: tix.prefix
func.func @two_scans_in_one_loop(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %u_empty = tix.empty() : tensor<4x40xf32>
  %u = tix.kernel (%i < %c4) outs(%o = %u_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %u[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_scans_in_opposite_directions(
// CHECK: tix.scan
// CHECK: tix.kernel
// CHECK: tix.scan
func.func @keeps_scans_in_opposite_directions(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %u_empty = tix.empty() : tensor<4x40xf32>
  %u = tix.kernel (%i < %c4) outs(%o = %u_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4) outs(%o = %y_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %back = arith.subi %c39, %k : index
      %v = tix.load %u[%i, %back] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %back] : tensor<4x40xf32>
    }
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_a_scan_that_is_read_in_part(
// CHECK: tix.scan
// CHECK: tix.kernel
func.func @keeps_a_scan_that_is_read_in_part(%x: tensor<4x40xf32>) -> tensor<4x39xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c39 = arith.constant 39 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant -0.0 : f32
  %u_empty = tix.empty() : tensor<4x40xf32>
  %u = tix.kernel (%i < %c4) outs(%o = %u_empty : tensor<4x40xf32>) {
    tix.scan (%k < %c40) {
      %v = tix.load %x[%i, %k] : tensor<4x40xf32>
      %s = tix.prefix(%v : f32) along %k identity(%zero) merge (%a, %b) {
        %m = arith.addf %a, %b : f32
        tix.yield %m : f32
      }
      tix.store %s, %o[%i, %k] : tensor<4x40xf32>
    }
  }
  %y_empty = tix.empty() : tensor<4x39xf32>
  %y = tix.kernel (%i < %c4, %j < %c39) outs(%o = %y_empty : tensor<4x39xf32>) {
    %next = arith.addi %j, %c1 : index
    %v = tix.load %u[%i, %next] : tensor<4x40xf32>
    tix.store %v, %o[%i, %j] : tensor<4x39xf32>
  }
  return %y : tensor<4x39xf32>
}

// CHECK-LABEL: @scatter_takes_its_producer(
// CHECK: tix.kernel
// CHECK: tix.check
// CHECK: math.tanh
// CHECK-NEXT: tix.scatter addf
func.func @scatter_takes_its_producer(%x: tensor<4x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %t_empty = tix.empty() : tensor<4x40xf32>
  %t = tix.kernel (%i < %c4, %j < %c40) outs(%o = %t_empty : tensor<4x40xf32>) {
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    %w = math.tanh %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  %y = tix.kernel (%i < %c4, %j < %c40) outs(%o = %x : tensor<4x40xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %t[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x40xf32>
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @keeps_a_scatter_ahead_of_its_reader(
// CHECK: tix.scatter
// CHECK: tix.kernel
// CHECK: arith.negf
func.func @keeps_a_scatter_ahead_of_its_reader(%x: tensor<4x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %t = tix.kernel (%i < %c4, %j < %c40) outs(%o = %x : tensor<4x40xf32>) {
    %id = tix.load %ids[%i] : tensor<4xindex>
    %row = tix.check %id < %c4, "bad id"
    %v = tix.load %x[%i, %j] : tensor<4x40xf32>
    tix.scatter addf %v, %o[%row, %j] : tensor<4x40xf32>
  }
  %y_empty = tix.empty() : tensor<4x40xf32>
  %y = tix.kernel (%i < %c4, %j < %c40) outs(%o = %y_empty : tensor<4x40xf32>) {
    %v = tix.load %t[%i, %j] : tensor<4x40xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i, %j] : tensor<4x40xf32>
  }
  return %y : tensor<4x40xf32>
}

// CHECK-LABEL: @rounds_what_it_also_returns(
// CHECK: %[[ROUNDED:.*]] = arith.truncf
// CHECK: arith.extf %[[ROUNDED]]
func.func @rounds_what_it_also_returns(%x: tensor<40xf32>) -> (tensor<40xbf16>, tensor<40xf32>) {
  %c40 = arith.constant 40 : index
  %a_empty = tix.empty() : tensor<40xbf16>
  %a = tix.kernel (%i < %c40) outs(%o = %a_empty : tensor<40xbf16>) {
    %v = tix.load %x[%i] : tensor<40xf32>
    %h = tix.narrow %v : f32 to bf16
    tix.store %h, %o[%i] : tensor<40xbf16>
  }
  %b_empty = tix.empty() : tensor<40xf32>
  %b = tix.kernel (%i < %c40) outs(%o = %b_empty : tensor<40xf32>) {
    %h = tix.load %a[%i] : tensor<40xbf16>
    %v = arith.extf %h : bf16 to f32
    tix.store %v, %o[%i] : tensor<40xf32>
  }
  return %a, %b : tensor<40xbf16>, tensor<40xf32>
}

// CHECK-LABEL: @keeps_kernels_out_of_a_loop_and_reads_out_of_an_update
// CHECK: tix.kernel
// CHECK: scf.for
// CHECK-COUNT-2: tix.kernel
func.func @keeps_kernels_out_of_a_loop_and_reads_out_of_an_update(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %e = tix.empty() : tensor<4xf32>
  %s = tix.empty() : tensor<f32>
  %y = tix.kernel (%i < %c4) outs(%o = %e : tensor<4xf32>) {
    %v = tix.load %x[%i] : tensor<4xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i] : tensor<4xf32>
  }
  %r = scf.for %t = %c0 to %c4 step %c1 iter_args(%a = %x) -> (tensor<4xf32>) {
    %first = tix.kernel () outs(%o = %s : tensor<f32>) {
      %v = tix.load %a[%c0] : tensor<4xf32>
      tix.store %v, %o[] : tensor<f32>
    }
    %b = tix.kernel () outs(%o = %a : tensor<4xf32>) {
      %v = tix.load %first[] : tensor<f32>
      %w = tix.load %y[%t] : tensor<4xf32>
      %sum = arith.addf %v, %w : f32
      tix.store %sum, %o[%t] : tensor<4xf32>
    }
    scf.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// A size comes from the destination, so asking for it does not keep the producer.
// CHECK-LABEL: @size_of_a_result(
// CHECK: tix.dim %x[0]
// CHECK-NOT: tix.dim
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: return
func.func @size_of_a_result(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = tix.dim %x[0] : tensor<?xf32>
  %e = tix.empty(%n) : tensor<?xf32>
  %t = tix.kernel (%i < %n) outs(%o = %e : tensor<?xf32>) {
    %v = tix.load %x[%i] : tensor<?xf32>
    %w = arith.negf %v : f32
    tix.store %w, %o[%i] : tensor<?xf32>
  }
  %m = tix.dim %t[0] : tensor<?xf32>
  %f = tix.empty(%m) : tensor<?xf32>
  %y = tix.kernel (%i < %m) outs(%o = %f : tensor<?xf32>) {
    %v = tix.load %t[%i] : tensor<?xf32>
    %w = arith.addf %v, %v : f32
    tix.store %w, %o[%i] : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}
