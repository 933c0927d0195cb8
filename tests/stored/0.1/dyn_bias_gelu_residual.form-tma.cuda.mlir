builtin.module {
  func.func @main(%arg0: memref<?x?xf32>, %arg1: memref<?xf32>, %arg2: memref<?x?xf32>) -> memref<?x?xf32> {
    %c1073741824 = arith.constant 1073741824 : index
    %c1 = arith.constant 1 : index
    %dim = tix.dim %arg0[0] : memref<?x?xf32>
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %dim_1 = tix.dim %arg0[1] : memref<?x?xf32>
    %cst = arith.constant 1.41421354 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant 5.000000e-01 : f32
    %dim_2 = tix.dim %arg2[1] : memref<?x?xf32>
    %dim_3 = tix.dim %arg2[0] : memref<?x?xf32>
    %dim_4 = tix.dim %arg1[0] : memref<?xf32>
    %0 = arith.cmpi eq, %dim_1, %dim_4 : index
    cf.assert %0, "mismatched size for broadcast"
    %1 = arith.cmpi eq, %dim, %dim_3 : index
    cf.assert %1, "mismatched size for broadcast"
    %2 = arith.cmpi eq, %dim_1, %dim_2 : index
    cf.assert %2, "mismatched size for broadcast"
    %out = tix.alloc(%dim, %dim_1) : memref<?x?xf32>
    %3 = arith.remui %dim_1, %c4 : index
    %4 = arith.cmpi eq, %3, %c0 : index
    tile.try_descriptors if %4 {
      %descriptor = tile.descriptor %arg0 + %c0 sizes [%dim, %dim_1] strides [%dim_1, %c1] : !tile.descriptor<B0 x B1 x f32>
      %descriptor_1 = tile.descriptor %arg1 + %c0 sizes [%dim_1] strides [%c1] : !tile.descriptor<B1 x f32>
      %descriptor_2 = tile.descriptor %arg2 + %c0 sizes [%dim, %dim_1] strides [%dim_1, %c1] : !tile.descriptor<B0 x B1 x f32>
      %descriptor_3 = tile.descriptor %out + %c0 sizes [%dim, %dim_1] strides [%dim_1, %c1] : !tile.descriptor<B0 x B1 x f32>
      tile.kernel (%p < %dim by B0, %p_1 < %dim_1 by B1) configs [(B0 = 128, B1 = 8, warps = 4), (B0 = 64, B1 = 16, warps = 4), (B0 = 32, B1 = 32, warps = 4), (B0 = 16, B1 = 64, warps = 4), (B0 = 8, B1 = 128, warps = 4), (B0 = 4, B1 = 256, warps = 4), (B0 = 2, B1 = 512, warps = 4)] fit B1 to %dim_1 {
        %5 = tile.block_size "B0" : index
        %6 = tile.block_size "B1" : index
        %7 = arith.muli %5, %p : index
        %8 = arith.muli %6, %p_1 : index
        %9 = arith.minsi %7, %c1073741824 : index
        %10 = arith.minsi %8, %c1073741824 : index
        %11 = tile.descriptor_load %descriptor[%9, %10] : !tile.box<B0 x B1 x f32>
        %12 = tile.reshape %11 : !tile.box<B0 x B1 x f32>
        %13 = tile.transpose %12 [0, 1] : !tile.box<B0 x B1 x f32>
        %14 = tile.reshape %13 : !tile.block<B0 x B1 x f32>
        %15 = tile.descriptor_load %descriptor_1[%10] : !tile.box<B1 x f32>
        %16 = tile.reshape %15 : !tile.box<B1 x f32>
        %17 = tile.transpose %16 [0] : !tile.box<B1 x f32>
        %18 = tile.reshape %17 : !tile.block<B1 x f32>
        %19 = tile.apply addf(%14, %18) : !tile.block<B0 x B1 x f32>
        %20 = tile.apply divf(%19, %cst) : !tile.block<B0 x B1 x f32>
        %21 = tile.apply erf(%20) : !tile.block<B0 x B1 x f32>
        %22 = tile.apply addf(%21, %cst_1) : !tile.block<B0 x B1 x f32>
        %23 = tile.apply mulf(%22, %cst_2) : !tile.block<B0 x B1 x f32>
        %24 = tile.apply mulf(%19, %23) : !tile.block<B0 x B1 x f32>
        %25 = tile.descriptor_load %descriptor_2[%9, %10] : !tile.box<B0 x B1 x f32>
        %26 = tile.reshape %25 : !tile.box<B0 x B1 x f32>
        %27 = tile.transpose %26 [0, 1] : !tile.box<B0 x B1 x f32>
        %28 = tile.reshape %27 : !tile.block<B0 x B1 x f32>
        %29 = tile.apply addf(%24, %28) : !tile.block<B0 x B1 x f32>
        %30 = tile.reshape %29 : !tile.box<B0 x B1 x f32>
        %31 = tile.transpose %30 [0, 1] : !tile.box<B0 x B1 x f32>
        %32 = tile.reshape %31 : !tile.box<B0 x B1 x f32>
        tile.descriptor_store %32, %descriptor_3[%9, %10]
      }
    } else {
      tile.kernel (%p_2 < %dim by B0, %p_3 < %dim_1 by B1) configs [(B0 = 128, B1 = 8, warps = 4), (B0 = 64, B1 = 16, warps = 4), (B0 = 32, B1 = 32, warps = 4), (B0 = 16, B1 = 64, warps = 4), (B0 = 8, B1 = 128, warps = 4), (B0 = 4, B1 = 256, warps = 4), (B0 = 2, B1 = 512, warps = 4)] fit B1 to %dim_1 {
        %33 = tile.block_size "B0" : index
        %34 = arith.muli %p_2, %33 : index
        %35 = tile.lanes : !tile.block<B0 x index>
        %i = tile.apply addi(%34, %35) : !tile.block<B0 x index>
        %mask = tile.apply cmpi.slt(%i, %dim) : !tile.block<B0 x i1>
        %36 = tile.block_size "B1" : index
        %37 = arith.muli %p_3, %36 : index
        %38 = tile.lanes : !tile.block<B1 x index>
        %i_1 = tile.apply addi(%37, %38) : !tile.block<B1 x index>
        %mask_1 = tile.apply cmpi.slt(%i_1, %dim_1) : !tile.block<B1 x i1>
        %mask_2 = tile.apply andi(%mask, %mask_1) : !tile.block<B0 x B1 x i1>
        %39 = tile.load %arg0[%i, %i_1] mask %mask_2 : !tile.block<B0 x B1 x f32>
        %40 = tile.load %arg1[%i_1] mask %mask_1 : !tile.block<B1 x f32>
        %41 = tile.apply addf(%39, %40) : !tile.block<B0 x B1 x f32>
        %42 = tile.apply divf(%41, %cst) : !tile.block<B0 x B1 x f32>
        %43 = tile.apply erf(%42) : !tile.block<B0 x B1 x f32>
        %44 = tile.apply addf(%43, %cst_1) : !tile.block<B0 x B1 x f32>
        %45 = tile.apply mulf(%44, %cst_2) : !tile.block<B0 x B1 x f32>
        %46 = tile.apply mulf(%41, %45) : !tile.block<B0 x B1 x f32>
        %47 = tile.load %arg2[%i, %i_1] mask %mask_2 : !tile.block<B0 x B1 x f32>
        %48 = tile.apply addf(%46, %47) : !tile.block<B0 x B1 x f32>
        tile.store %48, %out[%i, %i_1] mask %mask_2
      }
    }
    func.return %out : memref<?x?xf32>
  }
}
