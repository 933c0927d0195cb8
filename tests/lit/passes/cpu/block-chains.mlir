// RUN: opt-tool %s --pass-pipeline='online-reductions{target=avx512},bufferize,block-chains{target=avx512}' | filecheck %s

// CHECK-LABEL: @rows_in_lanes(
// CHECK: tix.alloc() {{.*}}memref<8x64xf32>
// CHECK: tix.for {{.*}} lanes [64]
// CHECK-COUNT-5: math.fma
func.func @rows_in_lanes(%q: tensor<130x8xf32>, %k: tensor<200x8xf32>, %v: tensor<200x8xf32>) -> tensor<130x8xf32> {
  %rows = arith.constant 130 : index
  %keys = arith.constant 200 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %empty = tix.empty() : tensor<130x8xf32>
  %o = tix.kernel (%i < %rows, %d < %c8) outs(%out = %empty : tensor<130x8xf32>) attributes {chain} {
    %peak = tix.reduce (%j < %keys) identity(%least : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<130x8xf32>
        %y = tix.load %k[%j, %e] : tensor<200x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = arith.cmpi sle, %j, %i : index
      %logit = arith.select %seen, %s, %hidden : f32
      tix.yield %logit : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %total = tix.reduce (%j < %keys) identity(%zero : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<130x8xf32>
        %y = tix.load %k[%j, %e] : tensor<200x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = arith.cmpi sle, %j, %i : index
      %logit = arith.select %seen, %s, %hidden : f32
      %gap = arith.subf %logit, %peak : f32
      %power = math.exp %gap : f32
      %value = tix.load %v[%j, %d] : tensor<200x8xf32>
      %part = arith.mulf %power, %value : f32
      tix.yield %part : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%i, %d] : tensor<130x8xf32>
  }
  return %o : tensor<130x8xf32>
}

// CHECK-LABEL: @keeps_a_kernel_that_is_no_chain(
// CHECK-NOT: lanes
func.func @keeps_a_kernel_that_is_no_chain(%q: tensor<130x8xf32>, %k: tensor<200x8xf32>, %v: tensor<200x8xf32>) -> tensor<130x8xf32> {
  %rows = arith.constant 130 : index
  %keys = arith.constant 200 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %empty = tix.empty() : tensor<130x8xf32>
  %o = tix.kernel (%i < %rows, %d < %c8) outs(%out = %empty : tensor<130x8xf32>) {
    %peak = tix.reduce (%j < %keys) identity(%least : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<130x8xf32>
        %y = tix.load %k[%j, %e] : tensor<200x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = arith.cmpi sle, %j, %i : index
      %logit = arith.select %seen, %s, %hidden : f32
      tix.yield %logit : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %total = tix.reduce (%j < %keys) identity(%zero : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<130x8xf32>
        %y = tix.load %k[%j, %e] : tensor<200x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = arith.cmpi sle, %j, %i : index
      %logit = arith.select %seen, %s, %hidden : f32
      %gap = arith.subf %logit, %peak : f32
      %power = math.exp %gap : f32
      %value = tix.load %v[%j, %d] : tensor<200x8xf32>
      %part = arith.mulf %power, %value : f32
      tix.yield %part : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%i, %d] : tensor<130x8xf32>
  }
  return %o : tensor<130x8xf32>
}
