builtin.module {
  func.func @main(%arg0: memref<33x129xf32>, %arg1: memref<129x33xf32>) -> memref<129x33xf32> {
    %c33 = arith.constant 33 : index
    %c528 = arith.constant 528 : index
    %c1 = arith.constant 1 : index
    %c1966 = arith.constant 1966 : index
    %c1837 = arith.constant 1837 : index
    %c1708 = arith.constant 1708 : index
    %c1579 = arith.constant 1579 : index
    %c1450 = arith.constant 1450 : index
    %c1321 = arith.constant 1321 : index
    %c1192 = arith.constant 1192 : index
    %c1063 = arith.constant 1063 : index
    %c934 = arith.constant 934 : index
    %c805 = arith.constant 805 : index
    %c676 = arith.constant 676 : index
    %c547 = arith.constant 547 : index
    %c418 = arith.constant 418 : index
    %c289 = arith.constant 289 : index
    %c160 = arith.constant 160 : index
    %c31 = arith.constant 31 : index
    %c64 = arith.constant 64 : index
    %c32 = arith.constant 32 : index
    %c129 = arith.constant 129 : index
    %c16 = arith.constant 16 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant false
    %c9 = arith.constant 9 : index
    %cst_1 = arith.constant 2.000000e+00 : f32
    %out = tix.alloc() : memref<129x33xf32>
    vec.parallel (%task < %c9) threaded %cst {
      %0 = arith.muli %task, %c16 : index
      %1 = arith.subi %c129, %0 : index
      %2 = arith.minsi %c16, %1 : index
      %3 = arith.remui %2, %c16 : index
      %4 = arith.subi %2, %3 : index
      scf.for %5 = %c0 to %4 step %c16 {
        scf.for %6 = %c0 to %c32 step %c64 {
          %7 = arith.subi %c32, %6 : index
          %8 = arith.minsi %7, %c64 : index
          %9 = tix.alloc() : memref<1024xf32>
          scf.for %10 = %c0 to %8 step %c16 {
            %11 = arith.addi %6, %10 : index
            %12 = arith.addi %5, %c0 : index
            %13 = arith.muli %task, %c16 : index
            %14 = arith.addi %c31, %13 : index
            %15 = arith.addi %14, %12 : index
            %16 = arith.muli %11, %c129 : index
            %17 = arith.addi %15, %16 : index
            vec.prefetch %arg0[%17] level 2 : memref<33x129xf32>
            %18 = arith.muli %task, %c16 : index
            %19 = arith.addi %c160, %18 : index
            %20 = arith.addi %19, %12 : index
            %21 = arith.muli %11, %c129 : index
            %22 = arith.addi %20, %21 : index
            vec.prefetch %arg0[%22] level 2 : memref<33x129xf32>
            %23 = arith.muli %task, %c16 : index
            %24 = arith.addi %c289, %23 : index
            %25 = arith.addi %24, %12 : index
            %26 = arith.muli %11, %c129 : index
            %27 = arith.addi %25, %26 : index
            vec.prefetch %arg0[%27] level 2 : memref<33x129xf32>
            %28 = arith.muli %task, %c16 : index
            %29 = arith.addi %c418, %28 : index
            %30 = arith.addi %29, %12 : index
            %31 = arith.muli %11, %c129 : index
            %32 = arith.addi %30, %31 : index
            vec.prefetch %arg0[%32] level 2 : memref<33x129xf32>
            %33 = arith.muli %task, %c16 : index
            %34 = arith.addi %c547, %33 : index
            %35 = arith.addi %34, %12 : index
            %36 = arith.muli %11, %c129 : index
            %37 = arith.addi %35, %36 : index
            vec.prefetch %arg0[%37] level 2 : memref<33x129xf32>
            %38 = arith.muli %task, %c16 : index
            %39 = arith.addi %c676, %38 : index
            %40 = arith.addi %39, %12 : index
            %41 = arith.muli %11, %c129 : index
            %42 = arith.addi %40, %41 : index
            vec.prefetch %arg0[%42] level 2 : memref<33x129xf32>
            %43 = arith.muli %task, %c16 : index
            %44 = arith.addi %c805, %43 : index
            %45 = arith.addi %44, %12 : index
            %46 = arith.muli %11, %c129 : index
            %47 = arith.addi %45, %46 : index
            vec.prefetch %arg0[%47] level 2 : memref<33x129xf32>
            %48 = arith.muli %task, %c16 : index
            %49 = arith.addi %c934, %48 : index
            %50 = arith.addi %49, %12 : index
            %51 = arith.muli %11, %c129 : index
            %52 = arith.addi %50, %51 : index
            vec.prefetch %arg0[%52] level 2 : memref<33x129xf32>
            %53 = arith.muli %task, %c16 : index
            %54 = arith.addi %c1063, %53 : index
            %55 = arith.addi %54, %12 : index
            %56 = arith.muli %11, %c129 : index
            %57 = arith.addi %55, %56 : index
            vec.prefetch %arg0[%57] level 2 : memref<33x129xf32>
            %58 = arith.muli %task, %c16 : index
            %59 = arith.addi %c1192, %58 : index
            %60 = arith.addi %59, %12 : index
            %61 = arith.muli %11, %c129 : index
            %62 = arith.addi %60, %61 : index
            vec.prefetch %arg0[%62] level 2 : memref<33x129xf32>
            %63 = arith.muli %task, %c16 : index
            %64 = arith.addi %c1321, %63 : index
            %65 = arith.addi %64, %12 : index
            %66 = arith.muli %11, %c129 : index
            %67 = arith.addi %65, %66 : index
            vec.prefetch %arg0[%67] level 2 : memref<33x129xf32>
            %68 = arith.muli %task, %c16 : index
            %69 = arith.addi %c1450, %68 : index
            %70 = arith.addi %69, %12 : index
            %71 = arith.muli %11, %c129 : index
            %72 = arith.addi %70, %71 : index
            vec.prefetch %arg0[%72] level 2 : memref<33x129xf32>
            %73 = arith.muli %task, %c16 : index
            %74 = arith.addi %c1579, %73 : index
            %75 = arith.addi %74, %12 : index
            %76 = arith.muli %11, %c129 : index
            %77 = arith.addi %75, %76 : index
            vec.prefetch %arg0[%77] level 2 : memref<33x129xf32>
            %78 = arith.muli %task, %c16 : index
            %79 = arith.addi %c1708, %78 : index
            %80 = arith.addi %79, %12 : index
            %81 = arith.muli %11, %c129 : index
            %82 = arith.addi %80, %81 : index
            vec.prefetch %arg0[%82] level 2 : memref<33x129xf32>
            %83 = arith.muli %task, %c16 : index
            %84 = arith.addi %c1837, %83 : index
            %85 = arith.addi %84, %12 : index
            %86 = arith.muli %11, %c129 : index
            %87 = arith.addi %85, %86 : index
            vec.prefetch %arg0[%87] level 2 : memref<33x129xf32>
            %88 = arith.muli %task, %c16 : index
            %89 = arith.addi %c1966, %88 : index
            %90 = arith.addi %89, %12 : index
            %91 = arith.muli %11, %c129 : index
            %92 = arith.addi %90, %91 : index
            vec.prefetch %arg0[%92] level 2 : memref<33x129xf32>
            %93 = arith.muli %task, %c16 : index
            %94 = arith.addi %93, %12 : index
            %95 = arith.muli %11, %c129 : index
            %96 = arith.addi %94, %95 : index
            vec.transpose 16 %arg0[%96 by %c129] to %9[%10 by %c64] : memref<33x129xf32> to memref<1024xf32>
          }
          scf.for %97 = %c0 to %c16 step %c1 {
            scf.for %98 = %c0 to %8 step %c16 {
              %99 = arith.addi %6, %98 : index
              %100 = arith.addi %5, %97 : index
              %101 = arith.muli %97, %c64 : index
              %102 = arith.addi %101, %98 : index
              %103 = vec.load %9[%102] from memref<1024xf32> -> vector<16xf32>
              %104 = arith.muli %task, %c528 : index
              %105 = arith.addi %c528, %104 : index
              %106 = arith.muli %100, %c33 : index
              %107 = arith.addi %105, %106 : index
              %108 = arith.addi %107, %99 : index
              vec.prefetch %arg1[%108] level 1 : memref<129x33xf32>
              %109 = arith.muli %task, %c528 : index
              %110 = arith.addi %c528, %109 : index
              %111 = arith.muli %100, %c33 : index
              %112 = arith.addi %110, %111 : index
              %113 = arith.addi %112, %99 : index
              vec.prefetch %out[%113] level 1 : memref<129x33xf32>
              %114 = vec.splat %cst_1 : f32 -> vector<16xf32>
              %115 = arith.mulf %103, %114 : vector<16xf32>
              %116 = arith.muli %task, %c528 : index
              %117 = arith.muli %100, %c33 : index
              %118 = arith.addi %116, %117 : index
              %119 = arith.addi %118, %99 : index
              %120 = vec.load %arg1[%119] from memref<129x33xf32> -> vector<16xf32>
              %121 = arith.addf %115, %120 : vector<16xf32>
              %122 = arith.muli %task, %c528 : index
              %123 = arith.muli %100, %c33 : index
              %124 = arith.addi %122, %123 : index
              %125 = arith.addi %124, %99 : index
              vec.store %121, %out[%125] of vector<16xf32> to memref<129x33xf32>
            }
          }
        }
      }
      %126 = arith.muli %task, %c16 : index
      %127 = arith.subi %c129, %126 : index
      %128 = arith.minsi %c16, %127 : index
      scf.for %129 = %4 to %128 step %c1 {
        scf.for %130 = %c0 to %c32 step %c16 {
          %131 = arith.index_cast %c129 : index to i32
          %132 = arith.muli %task, %c16 : index
          %133 = arith.addi %132, %129 : index
          %134 = arith.muli %130, %c129 : index
          %135 = arith.addi %133, %134 : index
          %136 = vec.iota : vector<16xi32>
          %137 = vec.splat %131 : i32 -> vector<16xi32>
          %138 = arith.muli %136, %137 : vector<16xi32>
          %139 = vec.gather %arg0[%135 + %138 : vector<16xi32>] from memref<33x129xf32> -> vector<16xf32>
          %140 = vec.splat %cst_1 : f32 -> vector<16xf32>
          %141 = arith.mulf %139, %140 : vector<16xf32>
          %142 = arith.muli %task, %c528 : index
          %143 = arith.muli %129, %c33 : index
          %144 = arith.addi %142, %143 : index
          %145 = arith.addi %144, %130 : index
          %146 = vec.load %arg1[%145] from memref<129x33xf32> -> vector<16xf32>
          %147 = arith.addf %141, %146 : vector<16xf32>
          %148 = arith.muli %task, %c528 : index
          %149 = arith.muli %129, %c33 : index
          %150 = arith.addi %148, %149 : index
          %151 = arith.addi %150, %130 : index
          vec.store %147, %out[%151] of vector<16xf32> to memref<129x33xf32>
        }
      }
      %152 = arith.muli %task, %c16 : index
      %153 = arith.subi %c129, %152 : index
      %154 = arith.minsi %c16, %153 : index
      scf.for %155 = %c0 to %154 step %c1 {
        scf.for %156 = %c32 to %c33 step %c1 {
          %157 = arith.index_cast %c129 : index to i32
          %158 = arith.muli %task, %c16 : index
          %159 = arith.addi %158, %155 : index
          %160 = arith.muli %156, %c129 : index
          %161 = arith.addi %159, %160 : index
          %162 = vec.iota : vector<1xi32>
          %163 = vec.splat %157 : i32 -> vector<1xi32>
          %164 = arith.muli %162, %163 : vector<1xi32>
          %165 = vec.gather %arg0[%161 + %164 : vector<1xi32>] from memref<33x129xf32> -> vector<1xf32>
          %166 = vec.splat %cst_1 : f32 -> vector<1xf32>
          %167 = arith.mulf %165, %166 : vector<1xf32>
          %168 = arith.muli %task, %c528 : index
          %169 = arith.muli %155, %c33 : index
          %170 = arith.addi %168, %169 : index
          %171 = arith.addi %170, %156 : index
          %172 = vec.load %arg1[%171] from memref<129x33xf32> -> vector<1xf32>
          %173 = arith.addf %167, %172 : vector<1xf32>
          %174 = arith.muli %task, %c528 : index
          %175 = arith.muli %155, %c33 : index
          %176 = arith.addi %174, %175 : index
          %177 = arith.addi %176, %156 : index
          vec.store %173, %out[%177] of vector<1xf32> to memref<129x33xf32>
        }
      }
    }
    func.return %out : memref<129x33xf32>
  }
}
