// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{expected one axis, found 2}}
    tix.scan (%k < %n, %l < %n) {
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      scf.if %c {
        // expected-error @below {{expected tix.prefix directly inside a tix.scan}}
        %p = tix.prefix(%v : f32) along %k identity(%z) merge (%a, %b) {
          tix.yield %b : f32
        }
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      // expected-error @below {{expected the axis of the scan around it}}
      %p = tix.prefix(%v : f32) along %i identity(%z) merge (%a, %b) {
        tix.yield %b : f32
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      // expected-error @below {{expected constant identities}}
      %p = tix.prefix(%v : f32) along %k identity(%v) merge (%a, %b) {
        tix.yield %b : f32
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      // expected-error @below {{expected 1 identities, found 2}}
      %p = tix.prefix(%v : f32) along %k identity(%z, %z) merge (%a, %b) {
        tix.yield %b : f32
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      // expected-error @below {{expected merge to use only its arguments and constants}}
      %p = tix.prefix(%v : f32) along %k identity(%z) merge (%a, %b) {
        tix.yield %v : f32
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    tix.scan (%k < %n) {
      // expected-error @below {{expected scalar values}}
      tix.prefix() along %k identity() merge () {
        tix.yield
      }
    }
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{expected a combiner for f32 (addf, maximumf, maxnumf, minimumf, minnumf, mulf), found addi}}
    tix.scatter addi %v, %o[%i] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{other tensors are immutable}}
    tix.scatter addf %v, %x[%i] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{to be scatters with the same combiner}}
    tix.scatter addf %v, %o[%i] : tensor<4xf32>
    %l = tix.load %o[%i] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{to be scatters with the same combiner}}
    tix.scatter addf %v, %o[%i] : tensor<4xf32>
    tix.scatter mulf %v, %o[%i] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    // expected-error @below {{to be scatters with the same combiner}}
    tix.scatter %v, %o[%i] : tensor<4xf32>
    tix.scatter %v, %o[%i] : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index, %v: f32, %c: i1) {
  %z = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %n) outs(%o = %x : tensor<4xf32>) {
    scf.for %s = %n to %n step %n {
      // expected-error @below {{expected a combiner inside scf.for}}
      tix.scatter %v, %o[%i] : tensor<4xf32>
    }
  }
  return
}
