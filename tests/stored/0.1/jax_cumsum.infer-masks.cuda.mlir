builtin.module @jit_jax_cumsum attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: memref<7x129xf32>, %arg1: memref<33x7xi32>) -> (memref<7x129xf32> {jax.result_info = "result[0]"}, memref<33x7xi32> {jax.result_info = "result[1]"}) {
    %c33 = arith.constant 33 : index
    %c129 = arith.constant 129 : index
    %c7 = arith.constant 7 : index
    %cst = arith.constant 0.000000e+00 : f32
    %out = tix.alloc() : memref<7x129xf32>
    tile.kernel (%p < %c7) configs [(B0 = 256, warps = 2)] {
      %k = tile.lanes : !tile.block<B0 x index>
      %mask = tile.apply cmpi.slt(%k, %c129) : !tile.block<B0 x i1>
      %0 = tile.load %arg0[%p, %k] mask %mask : !tile.block<B0 x f32>
      %1 = tile.scan %0 along B0 : !tile.block<B0 x f32> merge (%2, %3) {
        %4 = arith.addf %2, %3 : f32
        tile.yield %4 : f32
      }
      %5 = tile.apply addf(%1, %cst) : !tile.block<B0 x f32>
      tile.store %5, %out[%p, %k] mask %mask
    }
    %out_1 = tix.alloc() : memref<33x7xi32>
    tile.kernel () configs [(B0 = 8, B1 = 64, warps = 4)] {
      %i = tile.lanes : !tile.block<B0 x index>
      %mask_1 = tile.apply cmpi.slt(%i, %c7) : !tile.block<B0 x i1>
      %k_1 = tile.lanes : !tile.block<B1 x index>
      %mask_2 = tile.apply cmpi.slt(%k_1, %c33) : !tile.block<B1 x i1>
      %mask_3 = tile.apply andi(%mask_1, %mask_2) : !tile.block<B0 x B1 x i1>
      %6 = tile.load %arg1[%k_1, %i] mask %mask_3 : !tile.block<B0 x B1 x i32>
      %7 = tile.scan %6 along B1 : !tile.block<B0 x B1 x i32> merge (%8, %9) {
        %10 = arith.addi %8, %9 : i32
        tile.yield %10 : i32
      }
      tile.store %7, %out_1[%k_1, %i] mask %mask_3
    }
    func.return %out, %out_1 : memref<7x129xf32>, memref<33x7xi32>
  }
}
