// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @axis(%x: tensor<4xi32>) {
  // expected-error @+1 {{axis 1 is out of range for rank 1}}
  %y = tix.sort(%x : tensor<4xi32>) along 1 outs(%x : tensor<4xi32>) less (%a, %b) {
    %first = arith.cmpi slt, %a, %b : i32
    tix.yield %first : i1
  }
  return
}

// -----

func.func @verdict(%x: tensor<4xi32>) {
  // expected-error @+1 {{i1}}
  %y = tix.sort(%x : tensor<4xi32>) along 0 outs(%x : tensor<4xi32>) less (%a, %b) {
    tix.yield %a : i32
  }
  return
}
