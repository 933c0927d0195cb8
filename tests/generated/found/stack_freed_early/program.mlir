func.func @main(%arg0: tensor<7x17x31xf32>) -> (tensor<7x17x31xf32>, tensor<7x17x31xf32>) {
  %v0 = arith.constant 0xFF800000 : f32
  %v1 = tensor.empty() : tensor<7x17xf32>
  %v2 = linalg.fill ins(%v0 : f32) outs(%v1 : tensor<7x17xf32>) -> tensor<7x17xf32>
  %v3:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%arg0 : tensor<7x17x31xf32>) outs(%v2 : tensor<7x17xf32>) {
  ^bb0(%x0: f32, %x1: f32):
    %y = arith.maximumf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> (tensor<7x17xf32>)
  %v4 = tensor.empty() : tensor<7x17x31xf32>
  %v5:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%arg0, %v3#0 : tensor<7x17x31xf32>, tensor<7x17xf32>) outs(%v4 : tensor<7x17x31xf32>) {
  ^bb0(%x0: f32, %x1: f32, %x2: f32):
    %y = arith.subf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> (tensor<7x17x31xf32>)
  %v6 = tensor.empty() : tensor<7x17x31xf32>
  %v7:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%v5#0 : tensor<7x17x31xf32>) outs(%v6 : tensor<7x17x31xf32>) {
  ^bb0(%x0: f32, %x1: f32):
    %y = math.exp %x0 : f32
    linalg.yield %y : f32
  } -> (tensor<7x17x31xf32>)
  %v8 = arith.constant 0.0 : f32
  %v9 = tensor.empty() : tensor<7x17xf32>
  %v10 = linalg.fill ins(%v8 : f32) outs(%v9 : tensor<7x17xf32>) -> tensor<7x17xf32>
  %v11:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%v7#0 : tensor<7x17x31xf32>) outs(%v10 : tensor<7x17xf32>) {
  ^bb0(%x0: f32, %x1: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> (tensor<7x17xf32>)
  %v12 = tensor.empty() : tensor<7x17x31xf32>
  %v13:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%v5#0, %v11#0 : tensor<7x17x31xf32>, tensor<7x17xf32>) outs(%v12 : tensor<7x17x31xf32>) {
  ^bb0(%x0: f32, %x1: f32, %x2: f32):
    %log = math.log %x1 : f32
    %y = arith.subf %x0, %log : f32
    linalg.yield %y : f32
  } -> (tensor<7x17x31xf32>)
  %v14 = arith.constant 1.0 : f32
  %v15 = tensor.pad %v13#0 low[0, 0, 0] high[6, 0, 0] { ^bb0(%p0: index, %p1: index, %p2: index): tensor.yield %v14 : f32 } : tensor<7x17x31xf32> to tensor<13x17x31xf32>
  %v16 = tensor.empty() : tensor<7xf32>
  %v17 = arith.constant 1.0 : f32
  %v18 = tensor.empty() : tensor<7x17x31xf32>
  %v19 = linalg.fill ins(%v17 : f32) outs(%v18 : tensor<7x17x31xf32>) -> tensor<7x17x31xf32>
  %v20:1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0 + d3, d1, d2)>, affine_map<(d0, d1, d2, d3) -> (d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%v15, %v16 : tensor<13x17x31xf32>, tensor<7xf32>) outs(%v19 : tensor<7x17x31xf32>) {
  ^bb0(%x0: f32, %x1: f32, %x2: f32):
    %y = arith.addf %x2, %x0 : f32
    linalg.yield %y : f32
  } -> (tensor<7x17x31xf32>)
  return %v20#0, %arg0 : tensor<7x17x31xf32>, tensor<7x17x31xf32>
}
