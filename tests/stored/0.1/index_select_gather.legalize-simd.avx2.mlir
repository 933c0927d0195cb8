builtin.module attributes {vec.isa = "avx2"} {
  func.func @main(%arg0: memref<7x33x17xf32>, %arg1: memref<9xi64>, %arg2: memref<7x33x5xi64>) -> (memref<7x9x17xf32>, memref<7x33x5xf32>) {
    %c5 = arith.constant 5 : index
    %c4 = arith.constant 4 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c-9223372036854775808 = arith.constant -9223372036854775808 : index
    %cst = arith.constant true
    %c165 = arith.constant 165 : index
    %c5_1 = arith.constant 5 : index
    %c231 = arith.constant 231 : index
    %c153 = arith.constant 153 : index
    %c17 = arith.constant 17 : index
    %c561 = arith.constant 561 : index
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %cst_1 = arith.constant false
    %c63 = arith.constant 63 : index
    %c33 = arith.constant 33 : index
    %c9 = arith.constant 9 : index
    %out = tix.alloc() : memref<7x9x17xf32>
    vec.parallel (%task < %c63) threaded %cst_1 {
      %0 = arith.remui %task, %c9 : index
      %1 = arith.divui %task, %c9 : index
      %2 = vec.load %arg1[%0] from memref<9xi64> -> i64
      %3 = arith.index_cast %2 : i64 to index
      %4 = arith.cmpi ult, %3, %c33 : index
      cf.assert %4, "index out of range for size 33"
      scf.for %5 = %c0 to %c16 step %c16 {
        %6 = arith.muli %1, %c561 : index
        %7 = arith.muli %3, %c17 : index
        %8 = arith.addi %6, %7 : index
        %9 = arith.addi %8, %5 : index
        %10 = arith.addi %9, %c8 : index
        %11 = vec.load %arg0[%9] from memref<7x33x17xf32> -> vector<8xf32>
        %12 = vec.load %arg0[%10] from memref<7x33x17xf32> -> vector<8xf32>
        %13 = arith.muli %1, %c153 : index
        %14 = arith.muli %0, %c17 : index
        %15 = arith.addi %13, %14 : index
        %16 = arith.addi %15, %5 : index
        %17 = arith.addi %16, %c8 : index
        vec.store %11, %out[%16] of vector<8xf32> to memref<7x9x17xf32>
        vec.store %12, %out[%17] of vector<8xf32> to memref<7x9x17xf32>
      }
      %18 = arith.muli %1, %c561 : index
      %19 = arith.muli %3, %c17 : index
      %20 = arith.addi %18, %19 : index
      %21 = arith.addi %20, %c16 : index
      %22 = vec.load %arg0[%21] from memref<7x33x17xf32> -> vector<1xf32>
      %23 = arith.muli %1, %c153 : index
      %24 = arith.muli %0, %c17 : index
      %25 = arith.addi %23, %24 : index
      %26 = arith.addi %25, %c16 : index
      vec.store %22, %out[%26] of vector<1xf32> to memref<7x9x17xf32>
    }
    %out_1 = tix.alloc() : memref<7x33x5xf32>
    vec.parallel (%task_1 < %c231) threaded %cst_1 {
      %27 = arith.remui %task_1, %c33 : index
      %28 = arith.divui %task_1, %c33 : index
      %29 = vec.mask %c1 : vector<4xi1>
      %30 = vec.mask %c5 : vector<8xi1>
      %31 = arith.muli %28, %c165 : index
      %32 = arith.muli %27, %c5_1 : index
      %33 = arith.addi %31, %32 : index
      %34 = arith.addi %33, %c0 : index
      %35 = arith.addi %34, %c4 : index
      %36 = vec.load %arg2[%34] from memref<7x33x5xi64> -> vector<4xi64>
      %37 = vec.load %arg2[%35] mask %29 : vector<4xi1> from memref<7x33x5xi64> -> vector<4xi64>
      %38 = arith.index_cast %36 : vector<4xi64> to vector<4xindex>
      %39 = arith.index_cast %37 : vector<4xi64> to vector<4xindex>
      %40 = vec.splat %c17 : index -> vector<4xindex>
      %41 = vec.splat %c-9223372036854775808 : index -> vector<4xindex>
      %42 = arith.xori %38, %41 : vector<4xindex>
      %43 = arith.xori %39, %41 : vector<4xindex>
      %44 = vec.splat %c-9223372036854775808 : index -> vector<4xindex>
      %45 = arith.xori %40, %44 : vector<4xindex>
      %46 = arith.cmpi slt, %42, %45 : vector<4xindex>
      %47 = arith.cmpi slt, %43, %45 : vector<4xindex>
      %48 = vec.splat %cst : i1 -> vector<4xi1>
      %49 = arith.xori %46, %48 : vector<4xi1>
      %50 = arith.xori %47, %48 : vector<4xi1>
      %51 = arith.andi %29, %50 : vector<4xi1>
      %52 = arith.ori %49, %51 : vector<4xi1>
      %53 = vec.any %52 : vector<4xi1>
      %54 = arith.xori %53, %cst : i1
      cf.assert %54, "index out of range for size 17 (index must be smaller than dim size; index must be larger or equal to 0)"
      %55 = arith.index_cast %38 : vector<4xindex> to vector<4xi32>
      %56 = arith.index_cast %39 : vector<4xindex> to vector<4xi32>
      %57 = vec.shuffle %55, %56 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>, vector<4xi32> -> vector<8xi32>
      %58 = arith.muli %28, %c561 : index
      %59 = arith.muli %27, %c17 : index
      %60 = arith.addi %58, %59 : index
      %61 = vec.gather %arg0[%60 + %57 : vector<8xi32>] mask %30 : vector<8xi1> from memref<7x33x17xf32> -> vector<8xf32>
      vec.store %61, %out_1[%34] mask %30 : vector<8xi1> of vector<8xf32> to memref<7x33x5xf32>
    }
    func.return %out, %out_1 : memref<7x9x17xf32>, memref<7x33x5xf32>
  }
}
