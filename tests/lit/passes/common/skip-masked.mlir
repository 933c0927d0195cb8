// RUN: opt-tool %s --pass-pipeline='online-reductions{target=cuda},skip-masked' | filecheck %s

// CHECK-LABEL: @causal(
// CHECK: attributes {peeled}
// CHECK: scf.for %{{.*}} = %c0 to %[[DIAGONAL:[a-z0-9_]+]] step
// CHECK-NOT: arith.select
// CHECK: scf.for %{{.*}} = %[[DIAGONAL]] to
// CHECK: arith.select
func.func @causal(%q: tensor<192x8xf32>, %k: tensor<192x8xf32>, %v: tensor<192x8xf32>) -> tensor<192x8xf32> {
  %rows = arith.constant 192 : index
  %keys = arith.constant 192 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %empty = tix.empty() : tensor<192x8xf32>
  %o = tix.kernel (%i < %rows, %d < %c8) outs(%out = %empty : tensor<192x8xf32>) attributes {chain} {
    %peak = tix.reduce (%j < %keys) identity(%least : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<192x8xf32>
        %y = tix.load %k[%j, %e] : tensor<192x8xf32>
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
        %x = tix.load %q[%i, %e] : tensor<192x8xf32>
        %y = tix.load %k[%j, %e] : tensor<192x8xf32>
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
      %value = tix.load %v[%j, %d] : tensor<192x8xf32>
      %part = arith.mulf %power, %value : f32
      tix.yield %part : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%i, %d] : tensor<192x8xf32>
  }
  return %o : tensor<192x8xf32>
}

// CHECK-LABEL: @padding(
// CHECK: tix.load %flags
// CHECK: %[[ENDS:.*]], %{{.*}} = tix.kernel
// CHECK: attributes {chain}
// CHECK: tix.load %[[ENDS]]
func.func @padding(%q: tensor<128x8xf32>, %k: tensor<512x8xf32>, %v: tensor<512x8xf32>, %flags: tensor<512xi1>) -> tensor<128x8xf32> {
  %rows = arith.constant 128 : index
  %keys = arith.constant 512 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %empty = tix.empty() : tensor<128x8xf32>
  %o = tix.kernel (%i < %rows, %d < %c8) outs(%out = %empty : tensor<128x8xf32>) attributes {chain} {
    %peak = tix.reduce (%j < %keys) identity(%least : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<128x8xf32>
        %y = tix.load %k[%j, %e] : tensor<512x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = tix.load %flags[%j] : tensor<512xi1>
      %logit = arith.select %seen, %s, %hidden : f32
      tix.yield %logit : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %total = tix.reduce (%j < %keys) identity(%zero : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<128x8xf32>
        %y = tix.load %k[%j, %e] : tensor<512x8xf32>
        %term = arith.mulf %x, %y : f32
        tix.yield %term : f32
      } merge (%a, %b) {
        %c = arith.addf %a, %b : f32
        tix.yield %c : f32
      }
      %seen = tix.load %flags[%j] : tensor<512xi1>
      %logit = arith.select %seen, %s, %hidden : f32
      %gap = arith.subf %logit, %peak : f32
      %power = math.exp %gap : f32
      %value = tix.load %v[%j, %d] : tensor<512x8xf32>
      %part = arith.mulf %power, %value : f32
      tix.yield %part : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%i, %d] : tensor<128x8xf32>
  }
  return %o : tensor<128x8xf32>
}

// A finite filler still has a share.
// CHECK-LABEL: @keeps_every_chunk(
// CHECK-NOT: peeled
// CHECK: scf.for %{{.*}} = %c0 to %c6 step
// CHECK-NOT: scf.for
func.func @keeps_every_chunk(%q: tensor<192x8xf32>, %k: tensor<192x8xf32>, %v: tensor<192x8xf32>) -> tensor<192x8xf32> {
  %rows = arith.constant 192 : index
  %keys = arith.constant 192 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %hidden = arith.constant -1.0e+01 : f32
  %empty = tix.empty() : tensor<192x8xf32>
  %o = tix.kernel (%i < %rows, %d < %c8) outs(%out = %empty : tensor<192x8xf32>) attributes {chain} {
    %peak = tix.reduce (%j < %keys) identity(%least : f32) {
      %s = tix.reduce (%e < %c8) identity(%zero : f32) {
        %x = tix.load %q[%i, %e] : tensor<192x8xf32>
        %y = tix.load %k[%j, %e] : tensor<192x8xf32>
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
        %x = tix.load %q[%i, %e] : tensor<192x8xf32>
        %y = tix.load %k[%j, %e] : tensor<192x8xf32>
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
      %value = tix.load %v[%j, %d] : tensor<192x8xf32>
      %part = arith.mulf %power, %value : f32
      tix.yield %part : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %total, %out[%i, %d] : tensor<192x8xf32>
  }
  return %o : tensor<192x8xf32>
}
