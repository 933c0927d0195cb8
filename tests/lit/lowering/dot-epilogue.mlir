// RUN: opt-tool %s --pass-pipeline='lower{target=cuda}' | filecheck %s
// RUN: opt-tool %corpus/linear_bias_gelu.mlir --pass-pipeline='lower{target=cuda}' | filecheck %s --check-prefix=GELU

// GELU: tile.kernel
// GELU-NOT: tile.kernel
// GELU: tile.dot
// GELU-NOT: tile.kernel
// GELU: tile.apply erf
// GELU-NOT: tile.kernel

// In x @ w.T + table[ids], the ids are a block of rows only: each is wrapped once and checked once.
// CHECK: tile.kernel
// CHECK: fill %{{.*}} : !tile.block<B0 x B2 x f32>
// CHECK: fill %{{.*}} : !tile.block<B1 x B2 x f32>
// CHECK: tile.dot
// CHECK: %[[ID:.*]] = tile.pointer_load %ids {{.*}} : !tile.block<B0 x i64>
// CHECK: %[[NEGATIVE:.*]] = tile.apply cmpi.slt(%[[ID]], %{{.*}}) : !tile.block<B0 x i1>
// CHECK: tile.apply select(%[[NEGATIVE]], %{{.*}}, %[[ID]]) : !tile.block<B0 x i64>
// CHECK: %[[PASSED:.*]] = tile.apply cmpi.ult(%{{.*}}, %c64) : !tile.block<B0 x i1>
// CHECK-NOT: {{tile.assert|cmpi|tile.kernel}}
// CHECK: %[[MASK:.*]] = tile.apply andi(%{{.*}}, %[[PASSED]])
// CHECK-NOT: {{tile.assert|cmpi|tile.kernel}}
// CHECK: tile.pointer_load %table {{.*}} mask %[[MASK]] : !tile.block<B0 x B1 x f32>
// CHECK-NOT: {{cmpi|tile.kernel}}
// CHECK: tile.pointer_store
// CHECK-NEXT: tile.assert %[[PASSED]]
// CHECK-NOT: {{tile.assert|cmpi|tile.kernel}}
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @embedding(%x: tensor<40x24xf32>, %w: tensor<37x24xf32>, %table: tensor<64x37xf32>, %ids: tensor<40xi64>)
    -> tensor<40x37xf32> {
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : i64
  %rows = arith.constant 64 : i64
  %e0 = tensor.empty() : tensor<24x37xf32>
  %t = linalg.transpose ins(%w : tensor<37x24xf32>) outs(%e0 : tensor<24x37xf32>) permutation = [1, 0]
  %e1 = tensor.empty() : tensor<40x37xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e1 : tensor<40x37xf32>) -> tensor<40x37xf32>
  %p = linalg.matmul ins(%x, %t : tensor<40x24xf32>, tensor<24x37xf32>) outs(%z : tensor<40x37xf32>) -> tensor<40x37xf32>
  %r = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p, %ids : tensor<40x37xf32>, tensor<40xi64>) outs(%e1 : tensor<40x37xf32>) {
  ^bb0(%product: f32, %id: i64, %unused: f32):
    %negative = arith.cmpi slt, %id, %first : i64
    %from_end = arith.addi %id, %rows : i64
    %wrapped = arith.select %negative, %from_end, %id : i64
    %row = arith.index_cast %wrapped : i64 to index
    %column = linalg.index 1 : index
    %v = tensor.extract %table[%row, %column] : tensor<64x37xf32>
    %sum = arith.addf %product, %v : f32
    linalg.yield %sum : f32
  } -> tensor<40x37xf32>
  return %r : tensor<40x37xf32>
}
