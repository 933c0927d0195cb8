builtin.module {
  func.func @main(%arg0: memref<33x17xf32>, %arg1: memref<65x17xf32>, %arg2: memref<65xf32>, %arg3: memref<129x65xf32>, %arg4: memref<33xi64>) -> memref<33x65xf32> {
    %c33 = arith.constant 33 : index
    %c4 = arith.constant 4 : index
    %c3 = arith.constant 3 : index
    %c2 = arith.constant 2 : index
    %c11 = arith.constant 11 : index
    %c10 = arith.constant 10 : index
    %c9 = arith.constant 9 : index
    %c8 = arith.constant 8 : index
    %c7 = arith.constant 7 : index
    %c16 = arith.constant 16 : index
    %c32 = arith.constant 32 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %c6 = arith.constant 6 : index
    %cst = arith.constant 0.000000e+00 : f32
    %c15 = arith.constant 15 : index
    %c0 = arith.constant 0 : index
    %c65 = arith.constant 65 : index
    %c17 = arith.constant 17 : index
    %c129 = arith.constant 129 : index
    %cst_1 = arith.constant 0.000000e+00 : f32
    %out = tix.alloc() : memref<33x65xf32>
    tix.kernel () lanes [] {
      %packed = tix.alloc() : memref<17x80xf32>
      %sums = tix.alloc() : memref<36x80xf32>
      tix.for (%j < %c17, %j_1 < %c65) lanes [16, 16] {
        %0 = tix.load %arg1[%j_1, %j] : memref<65x17xf32>
        tix.store %0, %packed[%j, %j_1] : memref<17x80xf32>
      }
      tix.for (%j_2 < %c17, %j_3 < %c15) lanes [1, 16] {
        %1 = arith.addi %c65, %j_3 : index
        tix.store %cst, %packed[%j_2, %1] : memref<17x80xf32>
      }
      tix.for (%j_4 < %c6, %j_5 < %c5) lanes [1, 1] {
        tix.for (%j_6 < %c1) lanes [1] {
          %2 = arith.muli %j_4, %c6 : index
          %3 = arith.addi %c6, %2 : index
          %4 = arith.minsi %3, %c32 : index
          %5 = arith.muli %4, %c17 : index
          %6 = arith.muli %j_5, %c16 : index
          %7 = arith.addi %5, %6 : index
          tix.prefetch %arg0[%7] : memref<33x17xf32>
          %8 = arith.muli %j_4, %c6 : index
          %9 = arith.addi %c7, %8 : index
          %10 = arith.minsi %9, %c32 : index
          %11 = arith.muli %10, %c17 : index
          %12 = arith.muli %j_5, %c16 : index
          %13 = arith.addi %11, %12 : index
          tix.prefetch %arg0[%13] : memref<33x17xf32>
          %14 = arith.muli %j_4, %c6 : index
          %15 = arith.addi %c8, %14 : index
          %16 = arith.minsi %15, %c32 : index
          %17 = arith.muli %16, %c17 : index
          %18 = arith.muli %j_5, %c16 : index
          %19 = arith.addi %17, %18 : index
          tix.prefetch %arg0[%19] : memref<33x17xf32>
          %20 = arith.muli %j_4, %c6 : index
          %21 = arith.addi %c9, %20 : index
          %22 = arith.minsi %21, %c32 : index
          %23 = arith.muli %22, %c17 : index
          %24 = arith.muli %j_5, %c16 : index
          %25 = arith.addi %23, %24 : index
          tix.prefetch %arg0[%25] : memref<33x17xf32>
          %26 = arith.muli %j_4, %c6 : index
          %27 = arith.addi %c10, %26 : index
          %28 = arith.minsi %27, %c32 : index
          %29 = arith.muli %28, %c17 : index
          %30 = arith.muli %j_5, %c16 : index
          %31 = arith.addi %29, %30 : index
          tix.prefetch %arg0[%31] : memref<33x17xf32>
          %32 = arith.muli %j_4, %c6 : index
          %33 = arith.addi %c11, %32 : index
          %34 = arith.minsi %33, %c32 : index
          %35 = arith.muli %34, %c17 : index
          %36 = arith.muli %j_5, %c16 : index
          %37 = arith.addi %35, %36 : index
          tix.prefetch %arg0[%37] : memref<33x17xf32>
        }
        tix.for (%j_7 < %c16) lanes [16] {
          %38, %39, %40, %41, %42, %43 = scf.for %44 = %c0 to %c17 step %c1 iter_args(%45 = %cst_1, %46 = %cst_1, %47 = %cst_1, %48 = %cst_1, %49 = %cst_1, %50 = %cst_1) -> (f32, f32, f32, f32, f32, f32) {
            %51 = arith.muli %j_5, %c16 : index
            %52 = arith.addi %51, %j_7 : index
            %53 = tix.load %packed[%44, %52] : memref<17x80xf32>
            %54 = arith.muli %j_4, %c6 : index
            %55 = tix.load %arg0[%54, %44] : memref<33x17xf32>
            %56 = math.fma %55, %53, %45 : f32
            %57 = arith.muli %j_4, %c6 : index
            %58 = arith.addi %c1, %57 : index
            %59 = tix.load %arg0[%58, %44] : memref<33x17xf32>
            %60 = math.fma %59, %53, %46 : f32
            %61 = arith.muli %j_4, %c6 : index
            %62 = arith.addi %c2, %61 : index
            %63 = tix.load %arg0[%62, %44] : memref<33x17xf32>
            %64 = math.fma %63, %53, %47 : f32
            %65 = arith.muli %j_4, %c6 : index
            %66 = arith.addi %c3, %65 : index
            %67 = arith.minsi %66, %c32 : index
            %68 = tix.load %arg0[%67, %44] : memref<33x17xf32>
            %69 = math.fma %68, %53, %48 : f32
            %70 = arith.muli %j_4, %c6 : index
            %71 = arith.addi %c4, %70 : index
            %72 = arith.minsi %71, %c32 : index
            %73 = tix.load %arg0[%72, %44] : memref<33x17xf32>
            %74 = math.fma %73, %53, %49 : f32
            %75 = arith.muli %j_4, %c6 : index
            %76 = arith.addi %c5, %75 : index
            %77 = arith.minsi %76, %c32 : index
            %78 = tix.load %arg0[%77, %44] : memref<33x17xf32>
            %79 = math.fma %78, %53, %50 : f32
            scf.yield %56, %60, %64, %69, %74, %79 : f32, f32, f32, f32, f32, f32
          } {unroll = 4 : i64}
          %80 = arith.muli %j_4, %c6 : index
          %81 = arith.muli %j_5, %c16 : index
          %82 = arith.addi %81, %j_7 : index
          %83 = arith.muli %j_4, %c6 : index
          %84 = arith.addi %c1, %83 : index
          %85 = arith.muli %j_4, %c6 : index
          %86 = arith.addi %c2, %85 : index
          %87 = arith.muli %j_4, %c6 : index
          %88 = arith.addi %c3, %87 : index
          %89 = arith.muli %j_4, %c6 : index
          %90 = arith.addi %c4, %89 : index
          %91 = arith.muli %j_4, %c6 : index
          %92 = arith.addi %c5, %91 : index
          tix.store %38, %sums[%80, %82] : memref<36x80xf32>
          tix.store %39, %sums[%84, %82] : memref<36x80xf32>
          tix.store %40, %sums[%86, %82] : memref<36x80xf32>
          tix.store %41, %sums[%88, %82] : memref<36x80xf32>
          tix.store %42, %sums[%90, %82] : memref<36x80xf32>
          tix.store %43, %sums[%92, %82] : memref<36x80xf32>
        }
      }
      tix.for (%j_8 < %c33) lanes [1] {
        tix.for (%j_9 < %c65) lanes [16] {
          %93 = tix.load %sums[%j_8, %j_9] : memref<36x80xf32>
          %94 = tix.load %arg2[%j_9] : memref<65xf32>
          %95 = arith.addf %93, %94 : f32
          %96 = tix.load %arg4[%j_8] : memref<33xi64>
          %97 = arith.index_cast %96 : i64 to index
          %98 = tix.check %97 < %c129, "index out of range for size 129 (index must be smaller than dim size; index must be larger or equal to 0)"
          %99 = tix.load %arg3[%98, %j_9] : memref<129x65xf32>
          %100 = arith.addf %95, %99 : f32
          tix.store %100, %out[%j_8, %j_9] : memref<33x65xf32>
        }
      }
    }
    func.return %out : memref<33x65xf32>
  }
}
