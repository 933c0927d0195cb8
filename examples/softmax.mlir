// Softmax over rows of any length, as an exporter writes it: five separate loops.
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @softmax(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %per_row = tensor.empty(%rows) : tensor<?xf32>

  %max_start = linalg.fill ins(%lowest : f32) outs(%per_row : tensor<?xf32>) -> tensor<?xf32>
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<?x?xf32>) outs(%max_start : tensor<?xf32>) dimensions = [1]

  %shifted = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %max : tensor<?x?xf32>, tensor<?xf32>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%element: f32, %row_max: f32, %unused: f32):
    %difference = arith.subf %element, %row_max : f32
    linalg.yield %difference : f32
  } -> tensor<?x?xf32>

  %weights = linalg.map { math.exp } ins(%shifted : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)

  %sum_start = linalg.fill ins(%zero : f32) outs(%per_row : tensor<?xf32>) -> tensor<?xf32>
  %sum = linalg.reduce { arith.addf } ins(%weights : tensor<?x?xf32>) outs(%sum_start : tensor<?xf32>) dimensions = [1]

  %result = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%weights, %sum : tensor<?x?xf32>, tensor<?xf32>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%weight: f32, %row_sum: f32, %unused: f32):
    %share = arith.divf %weight, %row_sum : f32
    linalg.yield %share : f32
  } -> tensor<?x?xf32>
  return %result : tensor<?x?xf32>
}
