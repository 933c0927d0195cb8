// RUN: opt-tool %s --pass-pipeline=linalg-to-tix,fuse,simplify-indices,bufferize > %t.mlir
// RUN: opt-tool %t.mlir --pass-pipeline='block-contractions{target=avx2},schedule-cpu{target=avx2},hoist,cse' \
// RUN:   | filecheck %s
// RUN: opt-tool %s --pass-pipeline='lower{target=avx2}' | filecheck %s --check-prefix=VEC
// RUN: opt-tool %corpus/linear_bias_gelu.mlir --pass-pipeline='lower{target=avx2}' \
// RUN:   | filecheck %s --check-prefix=GELU

// `x @ w.T + table[ids]`: each id is wrapped and checked ahead of the loop over its row.
// CHECK: tix.kernel
// CHECK-NOT: tix.kernel
// CHECK: math.fma
// CHECK: %[[ID:.*]] = tix.load %ids
// CHECK-NEXT: %[[NEGATIVE:.*]] = arith.cmpi slt, %[[ID]]
// CHECK-NEXT: arith.addi %[[ID]]
// CHECK-NEXT: arith.select %[[NEGATIVE]]
// CHECK-NEXT: arith.index_cast
// CHECK-NEXT: %[[ROW:.*]] = tix.check
// CHECK-NEXT: tix.for {{.*}} lanes [16]
// CHECK-NOT: {{arith.select|tix.check}}
// CHECK: tix.load %table[%[[ROW]],
// CHECK-NOT: {{arith.select|tix.check|tix.kernel}}
// CHECK: return

// The whole vectors and the tail share that one wrap and that one check.
// VEC-NOT: {{cf.assert|from memref<400xi64>}}
// VEC: vec.load %ids
// VEC: arith.select {{.*}} : i64
// VEC: cf.assert
// VEC-NOT: {{cf.assert|vec.load %ids|select .* : i64}}
// VEC: scf.for
// VEC-NOT: {{cf.assert|vec.load %ids|select .* : i64}}
// VEC: vec.load %table{{.*}} mask
// VEC-NOT: {{cf.assert|vec.load %ids|select .* : i64}}
// VEC: return

// GELU: vec.parallel
// GELU-NOT: vec.parallel
// GELU: math.fma
// GELU-NOT: vec.parallel
// GELU: {{math.erf|tix.sigmoid}}
// GELU-NOT: vec.parallel
// GELU: return
func.func @plus_table(%x: tensor<400x300xf32>, %w: tensor<203x300xf32>, %table: tensor<64x203xf32>,
                      %ids: tensor<400xi64>) -> tensor<400x203xf32> {
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : i64
  %rows = arith.constant 64 : i64
  %empty = tensor.empty() : tensor<400x203xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<400x203xf32>) -> tensor<400x203xf32>
  %turned = tensor.empty() : tensor<300x203xf32>
  %wt = linalg.transpose ins(%w : tensor<203x300xf32>) outs(%turned : tensor<300x203xf32>) permutation = [1, 0]
  %product = linalg.matmul ins(%x, %wt : tensor<400x300xf32>, tensor<300x203xf32>)
      outs(%zeros : tensor<400x203xf32>) -> tensor<400x203xf32>
  %looked_up = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                               iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<400xi64>) outs(%empty : tensor<400x203xf32>) {
  ^bb0(%id: i64, %unused: f32):
    %negative = arith.cmpi slt, %id, %first : i64
    %from_end = arith.addi %id, %rows : i64
    %wrapped = arith.select %negative, %from_end, %id : i64
    %row = arith.index_cast %wrapped : i64 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<64x203xf32>
    linalg.yield %element : f32
  } -> tensor<400x203xf32>
  %sum = arith.addf %product, %looked_up : tensor<400x203xf32>
  return %sum : tensor<400x203xf32>
}
