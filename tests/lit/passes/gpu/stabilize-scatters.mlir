// RUN: opt-tool %s --split-input-file --verify-diagnostics --pass-pipeline=stabilize-scatters | filecheck %s

// CHECK-LABEL: func.func @colliding
// CHECK: tix.scatter maxsi %{{.*}} : tensor<5xi32>
// CHECK: tix.load %{{.*}} : tensor<5xi32>
// CHECK: tix.scatter addi %{{.*}} : tensor<5xi64>
// CHECK: %[[SUM:.*]] = arith.addf %{{.*}} : f64
// CHECK-NEXT: arith.truncf %[[SUM]] : f64 to f32
// CHECK-NOT: tix.scatter
func.func @colliding(%x: tensor<5xf32>, %ids: tensor<40xindex>, %u: tensor<40xf32>) -> tensor<5xf32> {
  %c5 = arith.constant 5 : index
  %c40 = arith.constant 40 : index
  %y = tix.kernel (%i < %c40) outs(%out = %x : tensor<5xf32>) {
    %id = tix.load %ids[%i] : tensor<40xindex>
    %at = tix.check %id < %c5, "index out of range"
    %v = tix.load %u[%i] : tensor<40xf32>
    tix.scatter addf %v, %out[%at] : tensor<5xf32>
  }
  return %y : tensor<5xf32>
}

// -----

// Each row gets one update.
// CHECK-LABEL: func.func @apart
// CHECK-NOT: maxsi
// CHECK: tix.scatter addf
func.func @apart(%x: tensor<40x5xf32>, %ids: tensor<40xindex>, %u: tensor<40xf32>) -> tensor<40x5xf32> {
  %c5 = arith.constant 5 : index
  %c40 = arith.constant 40 : index
  %y = tix.kernel (%i < %c40) outs(%out = %x : tensor<40x5xf32>) {
    %id = tix.load %ids[%i] : tensor<40xindex>
    %at = tix.check %id < %c5, "index out of range"
    %v = tix.load %u[%i] : tensor<40xf32>
    tix.scatter addf %v, %out[%i, %at] : tensor<40x5xf32>
  }
  return %y : tensor<40x5xf32>
}

// -----

func.func @irregular(%x: tensor<1xf32>, %u: tensor<40xf32>) -> tensor<1xf32> {
  %c0 = arith.constant 0 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.kernel (%i < %c40) outs(%out = %x : tensor<1xf32>) {
    tix.for (%j < %i) {
      // expected-error @+1 {{cannot make this scatter sum deterministic: it shares an irregular loop with this reduction}}
      %total = tix.reduce (%k < %j) identity(%zero : f32) {
        %v = tix.load %u[%k] : tensor<40xf32>
        tix.yield %v : f32
      } merge (%a, %b) {
        %sum = arith.addf %a, %b : f32
        tix.yield %sum : f32
      }
      tix.scatter addf %total, %out[%c0] : tensor<1xf32>
    }
  }
  return %y : tensor<1xf32>
}
