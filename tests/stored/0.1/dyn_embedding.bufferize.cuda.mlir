builtin.module {
  func.func @main(%arg0: memref<129x33xf32>, %arg1: memref<?x?xi64>, %arg2: memref<?x33xf32>) -> memref<?x?x33xf32> {
    %c129 = arith.constant 129 : index
    %c33 = arith.constant 33 : index
    %dim = tix.dim %arg1[1] : memref<?x?xi64>
    %0 = tix.dim %arg1[0] : memref<?x?xi64>
    %cst = arith.constant 5.74456263 : f32
    %dim_1 = tix.dim %arg2[0] : memref<?x33xf32>
    %1 = arith.cmpi eq, %dim, %dim_1 : index
    cf.assert %1, "mismatched size for broadcast"
    %out = tix.alloc(%0, %dim) : memref<?x?x33xf32>
    tix.kernel (%i < %0, %i_1 < %dim, %i_2 < %c33) lanes [4, 8, 32] attributes {warps = 4 : i64} {
      %2 = tix.load %arg1[%i, %i_1] : memref<?x?xi64>
      %3 = arith.index_cast %2 : i64 to index
      %4 = tix.check %3 < %c129, "index out of range for size 129 (index must be smaller than dim size; index must be larger or equal to 0)"
      %5 = tix.load %arg0[%4, %i_2] : memref<129x33xf32>
      %6 = arith.mulf %5, %cst : f32
      %7 = tix.load %arg2[%i_1, %i_2] : memref<?x33xf32>
      %8 = arith.addf %6, %7 : f32
      tix.store %8, %out[%i, %i_1, %i_2] : memref<?x?x33xf32>
    }
    func.return %out : memref<?x?x33xf32>
  }
}
