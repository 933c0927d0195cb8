// RUN: opt-tool %s --linalg-to-tix | filecheck %s

// CHECK-LABEL: @sum_from_a_start(
// CHECK: %[[SUM:.*]] = tix.reduce
// CHECK: merge
// CHECK: %[[START:.*]] = tix.load %start
// CHECK-NEXT: arith.addf %[[START]], %[[SUM]]
func.func @sum_from_a_start(%x: tensor<4x40xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x40xf32>) outs(%start : tensor<4xf32>) {
  ^bb0(%e: f32, %sum: f32):
    %0 = arith.subf %sum, %e : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @recurrence_stays_in_order(
// CHECK-NOT: tix.reduce
// CHECK: scf.for
func.func @recurrence_stays_in_order(%x: tensor<4x40xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x40xf32>) outs(%start : tensor<4xf32>) {
  ^bb0(%e: f32, %sum: f32):
    %0 = arith.subf %e, %sum : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @first_argmax(
// CHECK: tix.reduce {{.*}} identity(%{{.*}} : f32, %{{.*}} : i64)
func.func @first_argmax(%x: tensor<4x40xf32>, %start: tensor<4xf32>, %from: tensor<4xi64>) -> (tensor<4xf32>, tensor<4xi64>) {
  %best, %at = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x40xf32>) outs(%start, %from : tensor<4xf32>, tensor<4xi64>) {
  ^bb0(%e: f32, %held: f32, %held_at: i64):
    %j = linalg.index 1 : index
    %position = arith.index_cast %j : index to i64
    %max = arith.maximumf %e, %held : f32
    %better = arith.cmpf ogt, %e, %held : f32
    %p = arith.select %better, %position, %held_at : i64
    linalg.yield %max, %p : f32, i64
  } -> (tensor<4xf32>, tensor<4xi64>)
  return %best, %at : tensor<4xf32>, tensor<4xi64>
}

// CHECK-LABEL: @last_argmax_stays_in_order(
// CHECK-NOT: tix.reduce
// CHECK: scf.for
func.func @last_argmax_stays_in_order(%x: tensor<4x40xf32>, %start: tensor<4xf32>, %from: tensor<4xi64>) -> (tensor<4xf32>, tensor<4xi64>) {
  %best, %at = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x40xf32>) outs(%start, %from : tensor<4xf32>, tensor<4xi64>) {
  ^bb0(%e: f32, %held: f32, %held_at: i64):
    %j = linalg.index 1 : index
    %position = arith.index_cast %j : index to i64
    %max = arith.maximumf %e, %held : f32
    %better = arith.cmpf oge, %e, %held : f32
    %p = arith.select %better, %position, %held_at : i64
    linalg.yield %max, %p : f32, i64
  } -> (tensor<4xf32>, tensor<4xi64>)
  return %best, %at : tensor<4xf32>, tensor<4xi64>
}

// CHECK-LABEL: @asserts_become_one_check(
// CHECK-NOT: cf.assert
// CHECK: tix.check %{{.*}} < %c8{{.*}}, "index out of range for size 8 (too large; negative)"
func.func @asserts_become_one_check(%x: tensor<8x40xf32>, %ids: tensor<4xindex>) -> tensor<4x40xf32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %out = tensor.empty() : tensor<4x40xf32>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<4xindex>) outs(%out : tensor<4x40xf32>) {
  ^bb0(%id: index, %unused: f32):
    %j = linalg.index 1 : index
    %small = arith.cmpi slt, %id, %c8 : index
    cf.assert %small, "too large"
    %positive = arith.cmpi sge, %id, %c0 : index
    cf.assert %positive, "negative"
    %0 = tensor.extract %x[%id, %j] : tensor<8x40xf32>
    linalg.yield %0 : f32
  } -> tensor<4x40xf32>
  return %r : tensor<4x40xf32>
}

// CHECK-LABEL: @slice_is_checked_on_the_host(
// CHECK: cf.assert %{{.*}}, "tensor.extract_slice reads out of range"
// CHECK-NOT: tix.check
// CHECK: return
func.func @slice_is_checked_on_the_host(%x: tensor<?xf32>) -> tensor<2xf32> {
  %r = tensor.extract_slice %x[1] [2] [3] : tensor<?xf32> to tensor<2xf32>
  return %r : tensor<2xf32>
}

// CHECK-LABEL: @slice_at_an_offset_from_data(
// CHECK: tix.check
func.func @slice_at_an_offset_from_data(%x: tensor<40xf32>, %at: tensor<index>) -> tensor<4xf32> {
  %0 = tensor.extract %at[] : tensor<index>
  %r = tensor.extract_slice %x[%0] [4] [1] : tensor<40xf32> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @strided_insertion(
// CHECK: scf.if
func.func @strided_insertion(%x: tensor<4xf32>, %y: tensor<40xf32>) -> tensor<40xf32> {
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  %0 = tensor.insert_slice %x into %y[3] [4] [5] : tensor<4xf32> into tensor<40xf32>
  %r = tensor.insert %one into %0[%c2] : tensor<40xf32>
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @branches_on_tensors(
// CHECK: tix.store
// CHECK: %[[HOLDS:.*]] = tix.load
// CHECK-NEXT: scf.if %[[HOLDS]]
// CHECK: math.exp
// CHECK: } else {
// CHECK-NEXT: scf.yield %x
func.func @branches_on_tensors(%c: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tensor.extract %c[] : tensor<i1>
  %r = scf.if %0 -> tensor<4xf32> {
    %1 = math.exp %x : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @scalars_are_boxed(
// CHECK-SAME: tensor<f32>) -> tensor<f32>
func.func @scalars_are_boxed(%x: f32) -> f32 {
  %r = math.exp %x : f32
  return %r : f32
}

// CHECK-LABEL: @keeps_tix(
// CHECK: tix.kernel
func.func @keeps_tix(%x: tensor<40xf32>) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %r_empty = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%j < %c40) outs(%o = %r_empty : tensor<40xf32>) {
    %e = tix.load %x[%j] : tensor<40xf32>
    %v = math.exp %e : f32
    tix.store %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @broadcast_decided_at_run_time(
// CHECK: cf.assert
// CHECK-NOT: tix.check
// CHECK: return
func.func @broadcast_decided_at_run_time(%x: tensor<?xf32>, %like: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%like : tensor<?xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %single = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %single, %c0, %i : index
    %e = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %e : f32
  } -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @scatter(
// CHECK: tix.check
// CHECK-NEXT: tix.load %u
// CHECK-NEXT: tix.scatter %{{[a-z0-9_]+}}, %out
func.func @scatter(%x: tensor<4x40xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x40xf32>) -> tensor<4x40xf32> {
  %y = tensor.scatter %u into %x[%ids] scatter_dims([0]) unique
    : (tensor<3x40xf32>, tensor<4x40xf32>, tensor<3x1xi32>) -> tensor<4x40xf32>
  return %y : tensor<4x40xf32>
}
