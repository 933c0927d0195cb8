builtin.module {
  func.func @main(%arg0: memref<3x17x129xf32>, %arg1: memref<129xf32>, %arg2: memref<129xf32>) -> memref<3x17x129xf32> {
    %c1 = arith.constant 1 : index
    %c129 = arith.constant 129 : index
    %c51 = arith.constant 51 : index
    %c0 = arith.constant 0 : index
    %c0_1 = arith.constant 0 : index
    %c129_1 = arith.constant 129 : index
    %c51_1 = arith.constant 51 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_1 = arith.constant 1.290000e+02 : f64
    %cst_2 = arith.constant 1.000000e-05 : f32
    %cst_3 = arith.constant 0.000000e+00 : f32
    %cst_4 = arith.constant 1.290000e+02 : f32
    %out = tix.alloc() : memref<3x17x129xf32>
    %view = pallas.view %arg0[%c0 + %c51 by %c129 + %c129 by %c1]
    %ref = pallas.ref read blocks %view[B0, B1]
    %ref_1 = pallas.ref read blocks %arg1[B1]
    %ref_2 = pallas.ref read blocks %arg2[B1]
    %view_1 = pallas.view %out[%c0 + %c51 by %c129 + %c129 by %c1]
    %ref_3 = pallas.ref write blocks %view_1[B0, B1]
    tile.kernel () configs [(B0 = 64, B1 = 256, warps = 4)] attributes {narrow} {
      %i = tile.range %c0_1 to %c51_1 : !tile.block<B0 x index>
      %k = tile.range %c0_1 to %c129_1 : !tile.block<B1 x index>
      %0 = tile.load %ref[%i, %k] : !tile.block<B0 x B1 x f32>
      %1 = tile.apply extf(%0) : !tile.block<B0 x B1 x f64>
      %2 = tile.pad %1 with %cst beyond %k : !tile.block<B0 x B1 x f64>
      %3 = tile.pad %0 with %cst_3 beyond %k : !tile.block<B0 x B1 x f32>
      %4, %5 = tile.reduce %2, %3 along B1 : !tile.block<B0 x f64>, !tile.block<B0 x f32> merge (%6, %7, %8, %9) {
        %10 = arith.addf %6, %8 : f64
        %11 = arith.addf %7, %9 : f32
        tile.yield %10, %11 : f64, f32
      }
      %12 = tile.apply divf(%4, %cst_1) : !tile.block<B0 x f64>
      %13 = tile.apply subf(%1, %12) : !tile.block<B0 x B1 x f64>
      %14 = tile.apply mulf(%13, %13) : !tile.block<B0 x B1 x f64>
      %15 = tile.pad %14 with %cst beyond %k : !tile.block<B0 x B1 x f64>
      %16 = tile.reduce %15 along B1 : !tile.block<B0 x f64> merge (%17, %18) {
        %19 = arith.addf %17, %18 : f64
        tile.yield %19 : f64
      }
      %20 = tile.apply divf(%16, %cst_1) : !tile.block<B0 x f64>
      %21 = tile.apply truncf(%20) : !tile.block<B0 x f32>
      %22 = tile.apply addf(%21, %cst_2) : !tile.block<B0 x f32>
      %23 = tile.apply rsqrt(%22) : !tile.block<B0 x f32>
      %24 = tile.apply divf(%5, %cst_4) : !tile.block<B0 x f32>
      %25 = tile.apply subf(%0, %24) : !tile.block<B0 x B1 x f32>
      %26 = tile.apply mulf(%25, %23) : !tile.block<B0 x B1 x f32>
      %27 = tile.load %ref_1[%k] : !tile.block<B1 x f32>
      %28 = tile.apply mulf(%26, %27) : !tile.block<B0 x B1 x f32>
      %29 = tile.load %ref_2[%k] : !tile.block<B1 x f32>
      %30 = tile.apply addf(%28, %29) : !tile.block<B0 x B1 x f32>
      tile.store %30, %ref_3[%i, %k]
    }
    func.return %out : memref<3x17x129xf32>
  }
}
