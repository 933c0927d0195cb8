builtin.module @jit_jax_softmax_argmax attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<17x129xf32>) -> (tensor<17x129xf32> {jax.result_info = "result[0]"}, tensor<17xi32> {jax.result_info = "result[1]"}) {
    %cst = arith.constant 2147483647 : i32
    %cst_1 = arith.constant 0 : i32
    %c129 = arith.constant 129 : index
    %cst_2 = arith.constant 0.000000e+00 : f32
    %c17 = arith.constant 17 : index
    %cst_3 = arith.constant 0xff800000 : f32
    %0 = tix.empty() : tensor<17x129xf32>
    %1 = tix.empty() : tensor<17xi32>
    %2, %3 = tix.kernel (%i < %c17) outs(%out = %1 : tensor<17xi32>, %out_1 = %0 : tensor<17x129xf32>) {
      %4 = tix.reduce (%k < %c129) identity(%cst_3 : f32) {
        %5 = tix.load %arg0[%i, %k] : tensor<17x129xf32>
        tix.yield %5 : f32
      } merge (%6, %7) {
        %8 = arith.maximumf %6, %7 : f32
        tix.yield %8 : f32
      }
      %9 = arith.maximumf %cst_3, %4 : f32
      %10 = tix.reduce (%k_1 < %c129) identity(%cst_2 : f32) {
        %11 = tix.load %arg0[%i, %k_1] : tensor<17x129xf32>
        %12 = arith.subf %11, %9 : f32
        %13 = math.exp %12 : f32
        tix.yield %13 : f32
      } merge (%14, %15) {
        %16 = arith.addf %14, %15 : f32
        tix.yield %16 : f32
      }
      tix.for (%j < %c129) {
        %17 = tix.load %arg0[%i, %j] : tensor<17x129xf32>
        %18 = arith.subf %17, %9 : f32
        %19 = math.exp %18 : f32
        %20 = arith.divf %19, %10 : f32
        tix.store %20, %out_1[%i, %j] : tensor<17x129xf32>
      }
      %21, %22 = tix.reduce (%k_2 < %c129) identity(%cst_3 : f32, %cst : i32) {
        %23 = tix.load %arg0[%i, %k_2] : tensor<17x129xf32>
        %24 = arith.index_cast %k_2 : index to i32
        tix.yield %23, %24 : f32, i32
      } merge (%25, %26, %27, %28) {
        %29 = arith.maximumf %25, %27 : f32
        %30 = arith.minsi %26, %28 : i32
        %31 = arith.cmpf ugt, %27, %25 : f32
        %32 = arith.cmpf oeq, %25, %25 : f32
        %33 = arith.andi %31, %32 : i1
        %34 = arith.select %33, %28, %30 : i32
        %35 = arith.cmpf ugt, %25, %27 : f32
        %36 = arith.cmpf oeq, %27, %27 : f32
        %37 = arith.andi %35, %36 : i1
        %38 = arith.select %37, %26, %34 : i32
        tix.yield %29, %38 : f32, i32
      }
      %39 = arith.minsi %cst_1, %22 : i32
      %40 = arith.cmpf ugt, %21, %cst_3 : f32
      %41 = arith.cmpf oeq, %cst_3, %cst_3 : f32
      %42 = arith.andi %40, %41 : i1
      %43 = arith.select %42, %22, %39 : i32
      %44 = arith.cmpf ugt, %cst_3, %21 : f32
      %45 = arith.cmpf oeq, %21, %21 : f32
      %46 = arith.andi %44, %45 : i1
      %47 = arith.select %46, %cst_1, %43 : i32
      tix.store %47, %out[%i] : tensor<17xi32>
    }
    func.return %3, %2 : tensor<17x129xf32>, tensor<17xi32>
  }
}
