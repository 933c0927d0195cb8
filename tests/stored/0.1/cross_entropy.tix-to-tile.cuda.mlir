builtin.module {
  func.func @main(%arg0: memref<33x129xf32>, %arg1: memref<33xi64>) -> memref<f32> {
    %c0 = arith.constant 0 : index
    %c0_1 = arith.constant 0 : index
    %c129 = arith.constant 129 : index
    %c33 = arith.constant 33 : index
    %cst = arith.constant 0xff800000 : f32
    %cst_1 = arith.constant 0.000000e+00 : f32
    %cst_2 = arith.constant -100 : i64
    %cst_3 = arith.constant 0 : i64
    %out = tix.alloc() : memref<33x1xf32>
    %out_1 = tix.alloc() : memref<33xf32>
    tile.kernel (%p < %c33) configs [(B0 = 256, warps = 2)] {
      %k = tile.range %c0 to %c129 : !tile.block<B0 x index>
      %0 = tile.load %arg0[%p, %k] : !tile.block<B0 x f32>
      %1 = tile.pad %0 with %cst beyond %k : !tile.block<B0 x f32>
      %2 = tile.reduce %1 along B0 : f32 merge (%3, %4) {
        %5 = arith.maximumf %3, %4 : f32
        tile.yield %5 : f32
      }
      tile.store %2, %out_1[%p]
      %k_1 = tile.range %c0 to %c129 : !tile.block<B0 x index>
      %6 = tile.load %arg0[%p, %k_1] : !tile.block<B0 x f32>
      %7 = tile.apply subf(%6, %2) : !tile.block<B0 x f32>
      %8 = tile.apply exp(%7) : !tile.block<B0 x f32>
      %9 = tile.pad %8 with %cst_1 beyond %k_1 : !tile.block<B0 x f32>
      %10 = tile.reduce %9 along B0 : f32 merge (%11, %12) {
        %13 = arith.addf %11, %12 : f32
        tile.yield %13 : f32
      }
      tile.store %10, %out[%p, %c0_1]
    }
    %out_2 = tix.alloc() : memref<f32>
    tile.kernel () configs [(B0 = 64, warps = 1)] {
      %k_2 = tile.range %c0 to %c33 : !tile.block<B0 x index>
      %14 = tile.load %arg1[%k_2] : !tile.block<B0 x i64>
      %15 = tile.apply cmpi.ne(%14, %cst_2) : !tile.block<B0 x i1>
      %16 = tile.apply select(%15, %14, %cst_3) : !tile.block<B0 x i64>
      %17 = tile.apply index_cast(%16) : !tile.block<B0 x index>
      %18 = tile.check %17 < %c129, "index out of range for size 129 (index must be smaller than dim size; index must be larger or equal to 0)"
      %19 = tile.load %arg0[%k_2, %18] : !tile.block<B0 x f32>
      %20 = tile.load %out_1[%k_2] : !tile.block<B0 x f32>
      %21 = tile.apply subf(%19, %20) : !tile.block<B0 x f32>
      %22 = tile.load %out[%k_2, %c0_1] : !tile.block<B0 x f32>
      %23 = tile.apply log(%22) : !tile.block<B0 x f32>
      %24 = tile.apply subf(%21, %23) : !tile.block<B0 x f32>
      %25 = tile.apply negf(%24) : !tile.block<B0 x f32>
      %26 = tile.apply select(%15, %25, %cst_1) : !tile.block<B0 x f32>
      %27 = tile.apply extui(%15) : !tile.block<B0 x i64>
      %28 = tile.pad %26 with %cst_1 beyond %k_2 : !tile.block<B0 x f32>
      %29 = tile.pad %27 with %cst_3 beyond %k_2 : !tile.block<B0 x i64>
      %30, %31 = tile.reduce %28, %29 along B0 : f32, i64 merge (%32, %33, %34, %35) {
        %36 = arith.addf %32, %34 : f32
        %37 = arith.addi %33, %35 : i64
        tile.yield %36, %37 : f32, i64
      }
      %38 = arith.sitofp %31 : i64 to f32
      %39 = arith.divf %30, %38 : f32
      tile.store %39, %out_2[]
    }
    func.return %out_2 : memref<f32>
  }
}
