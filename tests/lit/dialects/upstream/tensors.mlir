// RUN: %roundtrip | filecheck %s
// RUN: %if mlir-opt %{ mlir-opt %s > %t && %roundtrip | mlir-opt | diff %t - %}
// RUN: %if mlir-opt %{ opt-tool %s --mlir-print-op-generic | mlir-opt | diff %t - %}
// RUN: %if mlir-opt %{ mlir-opt %s --mlir-print-op-generic | opt-tool | mlir-opt | diff %t - %}

#id = affine_map<(i) -> (i)>
#transposed = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]

// CHECK-LABEL: @linalg
func.func @linalg(%a: tensor<4x4xf32>, %b: tensor<4x4xi8>, %v: tensor<4xf32>) {
  // CHECK-NEXT: linalg.generic {doc = "swap", indexing_maps = {{.*}} attrs = {note} {
  // CHECK: } -> (tensor<4xf32>, tensor<4xf32>)
  %0:2 = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"], doc = "swap"}
      outs(%v, %v : tensor<4xf32>, tensor<4xf32>) attrs = {note} {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %y, %x : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)

  // The short form puts the accumulator first.
  // CHECK-NEXT: linalg.reduce {{.*}} dimensions = [0] (%[[IN:.*]]: f32, %[[ACC:.*]]: f32) {
  // CHECK-NEXT: arith.subf %[[ACC]], %[[IN]]
  %1 = linalg.reduce { arith.subf } ins(%a : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [0]

  // CHECK: linalg.map {{.*}} (%[[X:.*]]: f32, %{{.*}}: f32) {
  // CHECK-NEXT: math.exp %[[X]] fastmath<afn>
  %2 = linalg.map { math.exp {fastmath = #arith.fastmath<afn>} } ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>)

  // CHECK: linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(
  %3 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%b, %b : tensor<4x4xi8>, tensor<4x4xi8>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>
  %4 = linalg.matmul indexing_maps = #transposed
      ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: linalg.contract indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>
  %5 = linalg.contract indexing_maps = #transposed
      ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: linalg.elementwise kind=#linalg.elementwise_kind<erf> ins(
  %6 = linalg.elementwise kind=#linalg.elementwise_kind<erf>
      ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: linalg.broadcast {{.*}} dimensions = [1] {note}
  %7 = linalg.broadcast ins(%v : tensor<4xf32>) outs(%a : tensor<4x4xf32>) dimensions = [1] {note}
  // CHECK-NEXT: linalg.transpose {{.*}} permutation = [1, 0]
  %8 = linalg.transpose ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) permutation = [1, 0]
  return
}

// CHECK-LABEL: @softmax
func.func @softmax(%t: tensor<?x4xf32>, %m: memref<3x4xf32>) {
  // CHECK-NEXT: linalg.softmax dimension(1) ins(%t : tensor<?x4xf32>) outs(%t : tensor<?x4xf32>) -> tensor<?x4xf32>
  %0 = linalg.softmax dimension(1) ins(%t : tensor<?x4xf32>) outs(%t : tensor<?x4xf32>) -> tensor<?x4xf32>
  // CHECK-NEXT: linalg.softmax {note} dimension(0) ins(%m : memref<3x4xf32>) outs(%m : memref<3x4xf32>)
  linalg.softmax {note} dimension(0) ins(%m : memref<3x4xf32>) outs(%m : memref<3x4xf32>)
  // CHECK-NEXT: return
  return
}

// CHECK-LABEL: @pack
func.func @pack(%plain: tensor<7x8xf32>, %rows: tensor<7x2x4xf32>, %tiles: tensor<2x?x4x?xf32>, %n: index, %x: f32) {
  // CHECK-NEXT: linalg.pack %plain inner_dims_pos = [1] inner_tiles = [4] into %rows {note} : tensor<7x8xf32> -> tensor<7x2x4xf32>
  %0 = linalg.pack %plain inner_dims_pos = [1] inner_tiles = [4] into %rows {note} : tensor<7x8xf32> -> tensor<7x2x4xf32>
  // CHECK-NEXT: linalg.unpack %rows inner_dims_pos = [1] inner_tiles = [4] into %plain : tensor<7x2x4xf32> -> tensor<7x8xf32>
  %1 = linalg.unpack %rows inner_dims_pos = [1] inner_tiles = [4] into %plain : tensor<7x2x4xf32> -> tensor<7x8xf32>
  // CHECK-NEXT: linalg.pack %plain padding_value(%x : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, %n] into %tiles :
  %2 = linalg.pack %plain padding_value(%x : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, %n]
      into %tiles : tensor<7x8xf32> -> tensor<2x?x4x?xf32>
  // CHECK-NEXT: linalg.unpack %tiles outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, %n] into %plain :
  %3 = linalg.unpack %tiles outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, %n]
      into %plain : tensor<2x?x4x?xf32> -> tensor<7x8xf32>
  return
}

// CHECK-LABEL: @tensor
func.func @tensor(%t: tensor<?x4xf32>, %shape: tensor<1xindex>, %n: index, %x: f32) {
  // CHECK-NEXT: tensor.generate %n {
  %0 = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<?xindex>
  // CHECK: tensor.reshape %t(%shape) : (tensor<?x4xf32>, tensor<1xindex>) -> tensor<?xf32>
  %1 = tensor.reshape %t(%shape) : (tensor<?x4xf32>, tensor<1xindex>) -> tensor<?xf32>
  // The result may be more static than the padding shows.
  // CHECK-NEXT: tensor.pad %t low[0, %n] high[1, 0]
  // CHECK: } : tensor<?x4xf32> to tensor<?x8xf32>
  %2 = tensor.pad %t low[0, %n] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<?x4xf32> to tensor<?x8xf32>
  // CHECK-NEXT: tensor.extract_slice %t[%n, 3] [1, 4] [1, -1] : tensor<?x4xf32> to tensor<4xf32>
  %3 = tensor.extract_slice %t[%n, 3] [1, 4] [1, -1] : tensor<?x4xf32> to tensor<4xf32>
  // CHECK-NEXT: tensor.insert %x into %t[%n, %n]
  %4 = tensor.insert %x into %t[%n, %n] : tensor<?x4xf32>
  // CHECK-NEXT: tensor.splat %x[%n] : tensor<?xf32>
  %5 = tensor.splat %x[%n] : tensor<?xf32>
  // CHECK-NEXT: tensor.cast %t : tensor<?x4xf32> to tensor<2x?xf32>
  %6 = tensor.cast %t : tensor<?x4xf32> to tensor<2x?xf32>
  return
}

// CHECK-LABEL: @scatter(
// CHECK: tensor.scatter %u into %x[%ids] scatter_dims([0]) unique : (tensor<3x40xf32>,
func.func @scatter(%x: tensor<4x40xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x40xf32>) -> tensor<4x40xf32> {
  %y = tensor.scatter %u into %x[%ids] scatter_dims([0]) unique
    : (tensor<3x40xf32>, tensor<4x40xf32>, tensor<3x1xi32>) -> tensor<4x40xf32>
  return %y : tensor<4x40xf32>
}
