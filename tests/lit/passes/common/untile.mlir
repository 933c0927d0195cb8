// RUN: opt-tool %s --untile | filecheck %s

// CHECK-LABEL: @even_tiles
// CHECK-NOT: scf.for
// CHECK: linalg.abs {{.*}}tensor<12xf32>
func.func @even_tiles(%x: tensor<12xf32>, %y: tensor<12xf32>) -> tensor<12xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %all = scf.for %i = %c0 to %c12 step %c4 iter_args(%out = %y) -> (tensor<12xf32>) {
    %from = tensor.extract_slice %x[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %to = tensor.extract_slice %out[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %tile = linalg.abs ins(%from : tensor<4xf32>) outs(%to : tensor<4xf32>) -> tensor<4xf32>
    %next = tensor.insert_slice %tile into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    scf.yield %next : tensor<12xf32>
  }
  func.return %all : tensor<12xf32>
}

// CHECK-LABEL: @parallel_tiles
// CHECK-NOT: scf.for
func.func @parallel_tiles(%x: tensor<12xf32>, %y: tensor<12xf32>) -> tensor<12xf32> {
  %all = scf.forall (%n) in (3) shared_outs(%out = %y) -> (tensor<12xf32>) {
    %i = affine.apply affine_map<(d0) -> (d0 * 4)>(%n)
    %from = tensor.extract_slice %x[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %to = tensor.extract_slice %out[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %tile = linalg.add ins(%from, %to : tensor<4xf32>, tensor<4xf32>) outs(%to : tensor<4xf32>) -> tensor<4xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    }
  }
  func.return %all : tensor<12xf32>
}

// CHECK-LABEL: @keeps_a_trip_that_reads_the_first_tile
// CHECK: scf.for
func.func @keeps_a_trip_that_reads_the_first_tile(%x: tensor<12xf32>, %y: tensor<12xf32>) -> tensor<12xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %all = scf.for %i = %c0 to %c12 step %c4 iter_args(%out = %y) -> (tensor<12xf32>) {
    %from = tensor.extract_slice %x[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %first = tensor.extract_slice %out[0] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %tile = linalg.add ins(%from, %first : tensor<4xf32>, tensor<4xf32>) outs(%first : tensor<4xf32>) -> tensor<4xf32>
    %next = tensor.insert_slice %tile into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    scf.yield %next : tensor<12xf32>
  }
  func.return %all : tensor<12xf32>
}

// CHECK-LABEL: @keeps_tiles_with_gaps
// CHECK: scf.for
func.func @keeps_tiles_with_gaps(%x: tensor<12xf32>, %y: tensor<12xf32>) -> tensor<12xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %all = scf.for %i = %c0 to %c12 step %c4 iter_args(%out = %y) -> (tensor<12xf32>) {
    %from = tensor.extract_slice %x[%i] [3] [1] : tensor<12xf32> to tensor<3xf32>
    %to = tensor.extract_slice %out[%i] [3] [1] : tensor<12xf32> to tensor<3xf32>
    %tile = linalg.abs ins(%from : tensor<3xf32>) outs(%to : tensor<3xf32>) -> tensor<3xf32>
    %next = tensor.insert_slice %tile into %out[%i] [3] [1] : tensor<3xf32> into tensor<12xf32>
    scf.yield %next : tensor<12xf32>
  }
  func.return %all : tensor<12xf32>
}
