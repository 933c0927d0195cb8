// RUN: opt-tool %s --memrefs-to-tensors | filecheck %s

// CHECK-LABEL: @out_parameter
// CHECK-SAME: tensor<8xf32> {tix.donated = 0 : i64}) -> tensor<8xf32>
// CHECK: tensor.extract_slice
// CHECK: linalg.abs
// CHECK: tensor.insert_slice
func.func @out_parameter(%x: memref<4xf32>, %y: memref<8xf32>) {
  %half = memref.subview %y[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  linalg.abs ins(%x : memref<4xf32>) outs(%half : memref<4xf32, strided<[1], offset: 4>>)
  func.return
}

// CHECK-LABEL: @carried_by_a_loop
// CHECK: scf.for {{.*}} iter_args
// CHECK-NOT: memref
func.func @carried_by_a_loop(%x: memref<4xf32>) -> memref<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %sum = memref.alloc() : memref<4xf32>
  memref.copy %x, %sum : memref<4xf32> to memref<4xf32>
  scf.for %i = %c0 to %c3 step %c1 {
    linalg.add ins(%x, %sum : memref<4xf32>, memref<4xf32>) outs(%sum : memref<4xf32>)
  }
  func.return %sum : memref<4xf32>
}

// CHECK-LABEL: @keeps_our_own_buffers
// CHECK: tix.alloc{{.*}} memref<4xf32>
func.func @keeps_our_own_buffers(%x: memref<4xf32>) -> memref<4xf32> {
  %out = tix.alloc() : memref<4xf32>
  %c4 = arith.constant 4 : index
  tix.kernel (%i < %c4) {
    %a = tix.load %x[%i] : memref<4xf32>
    tix.store %a, %out[%i] : memref<4xf32>
  }
  func.return %out : memref<4xf32>
}
