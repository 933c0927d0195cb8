builtin.module @jit_jax_cumsum attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<7x129xf32>, %arg1: tensor<33x7xi32>) -> (tensor<7x129xf32> {jax.result_info = "result[0]"}, tensor<33x7xi32> {jax.result_info = "result[1]"}) {
    %c32 = arith.constant 32 : index
    %cst = arith.constant 0 : i32
    %cst_1 = arith.constant -0.000000e+00 : f32
    %c128 = arith.constant 128 : index
    %c32_1 = arith.constant 32 : index
    %c33 = arith.constant 33 : index
    %c128_1 = arith.constant 128 : index
    %c129 = arith.constant 129 : index
    %c7 = arith.constant 7 : index
    %cst_2 = arith.constant 0.000000e+00 : f32
    %cst_3 = arith.constant 0 : i32
    %0 = tix.empty() : tensor<7x129xf32>
    %1 = tix.empty() : tensor<33x7xi32>
    %2 = tix.kernel (%i < %c7) outs(%out = %0 : tensor<7x129xf32>) {
      tix.scan (%k < %c129) {
        %3 = arith.addi %k, %c128 : index
        %4 = arith.subi %3, %c128_1 : index
        %5 = tix.load %arg0[%i, %4] : tensor<7x129xf32>
        %6 = tix.prefix(%5 : f32) along %k identity(%cst_1) merge (%7, %8) {
          %9 = arith.addf %7, %8 : f32
          tix.yield %9 : f32
        }
        %10 = arith.addf %6, %cst_2 : f32
        tix.store %10, %out[%i, %k] : tensor<7x129xf32>
      }
    }
    %11 = tix.kernel (%i_1 < %c7) outs(%out_1 = %1 : tensor<33x7xi32>) {
      tix.scan (%k_1 < %c33) {
        %12 = arith.addi %k_1, %c32 : index
        %13 = arith.subi %12, %c32_1 : index
        %14 = tix.load %arg1[%13, %i_1] : tensor<33x7xi32>
        %15 = tix.prefix(%14 : i32) along %k_1 identity(%cst) merge (%16, %17) {
          %18 = arith.addi %16, %17 : i32
          tix.yield %18 : i32
        }
        %19 = arith.addi %15, %cst_3 : i32
        tix.store %19, %out_1[%k_1, %i_1] : tensor<33x7xi32>
      }
    }
    func.return %2, %11 : tensor<7x129xf32>, tensor<33x7xi32>
  }
}
