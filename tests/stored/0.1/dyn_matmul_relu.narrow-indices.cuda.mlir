builtin.module {
  func.func @main(%arg0: memref<?x?xf32>, %arg1: memref<?x?xf32>, %arg2: memref<?xf32>) -> memref<?x?xf32> {
    %dim = tix.dim %arg1[1] : memref<?x?xf32>
    %dim_1 = tix.dim %arg0[1] : memref<?x?xf32>
    %cst = arith.constant 0.000000e+00 : f32
    %c0 = arith.constant 0 : index
    %0 = tix.dim %arg0[0] : memref<?x?xf32>
    %dim_2 = tix.dim %arg2[0] : memref<?xf32>
    %dim_3 = tix.dim %arg1[0] : memref<?x?xf32>
    %1 = arith.cmpi eq, %dim_1, %dim_3 : index
    cf.assert %1, "mismatching contracting dimension for torch.aten.mm"
    %2 = arith.cmpi eq, %dim, %dim_2 : index
    cf.assert %2, "mismatched size for broadcast"
    %out = tix.alloc(%0, %dim) : memref<?x?xf32>
    tile.kernel (%p : i32 < %0 by B0, %p_1 : i32 < %dim by B1) configs [(B0 = 16, B1 = 32, B2 = 64, warps = 4), (B0 = 32, B1 = 32, B2 = 64, warps = 4), (B0 = 64, B1 = 64, B2 = 32, warps = 4)] fit B0 to %0 attributes {group = 16 : i64} {
      %3 = arith.index_cast %p_1 : i32 to index
      %4 = arith.index_cast %p : i32 to index
      %5 = tile.block_size "B0" : index
      %6 = arith.muli %4, %5 : index
      %7 = tile.lanes : !tile.block<B0 x i32>
      %8 = tile.apply index_cast(%7) : !tile.block<B0 x index>
      %i = tile.apply addi(%6, %8) : !tile.block<B0 x index>
      %mask = tile.apply cmpi.slt(%i, %0) : !tile.block<B0 x i1>
      %9 = tile.block_size "B1" : index
      %10 = arith.muli %3, %9 : index
      %11 = tile.lanes : !tile.block<B1 x i32>
      %12 = tile.apply index_cast(%11) : !tile.block<B1 x index>
      %i_1 = tile.apply addi(%10, %12) : !tile.block<B1 x index>
      %mask_1 = tile.apply cmpi.slt(%i_1, %dim) : !tile.block<B1 x i1>
      %13 = tile.broadcast %cst : !tile.block<B0 x B1 x f32>
      %14 = tile.block_size "B2" : index
      %15 = scf.for %16 = %c0 to %dim_1 step %14 iter_args(%17 = %13) -> (!tile.block<B0 x B1 x f32>) {
        %18 = tile.lanes : !tile.block<B2 x i32>
        %19 = tile.apply index_cast(%18) : !tile.block<B2 x index>
        %k = tile.apply addi(%16, %19) : !tile.block<B2 x index>
        %mask_2 = tile.apply cmpi.slt(%k, %dim_1) : !tile.block<B2 x i1>
        %mask_3 = tile.apply andi(%mask, %mask_2) : !tile.block<B0 x B2 x i1>
        %20 = arith.muli %4, %dim_1 : index
        %21 = arith.muli %5, %20 : index
        %22 = arith.addi %21, %16 : index
        %23 = tile.apply muli(%8, %dim_1) : !tile.block<B0 x index>
        %24 = tile.pointer_load %arg0 + %22 + %23 + %18 mask %mask_3 fill %cst : !tile.block<B0 x B2 x f32>
        %mask_4 = tile.apply andi(%mask_1, %mask_2) : !tile.block<B1 x B2 x i1>
        %25 = arith.muli %16, %dim : index
        %26 = arith.addi %10, %25 : index
        %27 = tile.apply muli(%19, %dim) : !tile.block<B2 x index>
        %28 = tile.pointer_load %arg1 + %26 + %11 + %27 mask %mask_4 fill %cst : !tile.block<B1 x B2 x f32>
        %29 = tile.dot %24, %28 into %17 : !tile.block<B0 x B1 x f32>
        scf.yield %29 : !tile.block<B0 x B1 x f32>
      } {stages = 3 : i64}
      %30 = tile.pointer_load %arg2 + %10 + %11 mask %mask_1 : !tile.block<B1 x f32>
      %31 = tile.apply addf(%15, %30) : !tile.block<B0 x B1 x f32>
      %32 = tile.apply cmpf.ugt(%31, %cst) : !tile.block<B0 x B1 x i1>
      %33 = tile.apply select(%32, %31, %cst) : !tile.block<B0 x B1 x f32>
      %mask_5 = tile.apply andi(%mask, %mask_1) : !tile.block<B0 x B1 x i1>
      %34 = arith.muli %4, %dim : index
      %35 = arith.muli %5, %34 : index
      %36 = arith.addi %35, %10 : index
      %37 = tile.apply muli(%8, %dim) : !tile.block<B0 x index>
      tile.pointer_store %33, %out + %36 + %37 + %11 mask %mask_5
    }
    func.return %out : memref<?x?xf32>
  }
}
