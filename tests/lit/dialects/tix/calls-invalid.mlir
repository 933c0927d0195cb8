// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @name() {
  // expected-error @+1 {{expected a letter and then letters, digits or _ as the routine}}
  tix.library "a(); b"()
  return
}

// -----

func.func @overlap(%x: memref<4xf32>) {
  %a = tix.alloc() : memref<4xf32>
  // expected-error @+1 {{expected outs that differ from each other and from the arguments}}
  tix.library "f"(%a : memref<4xf32>) outs(%a : memref<4xf32>)
  return
}

// -----

func.func @no_outs(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected one of the outs for each result}}
  %y = tix.library "f"(%x : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @retains_in_a_branch(%x: tensor<4xf32>, %c: i1) {
  scf.if %c {
    // expected-error @+1 {{expected no loop or branch around a call that retains}}
    tix.library "f"(%x : tensor<4xf32>) retains
  }
  return
}

// -----

func.func @retains_from_a_branch(%x: tensor<4xf32>, %y: tensor<4xf32>, %c: i1) {
  %z = scf.if %c -> tensor<4xf32> {
    scf.yield %x : tensor<4xf32>
  } else {
    scf.yield %y : tensor<4xf32>
  }
  // expected-error @+1 {{expected a call that retains to take no result of a loop or a branch}}
  tix.library "f"(%z : tensor<4xf32>) retains
  return
}

// -----

func.func private @same(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

func.func @dynamic(%x: tensor<?xf32>) {
  // expected-error @+1 {{expected outs for results with dynamic sizes}}
  %y = tix.call @same(%x : tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @used_after_free() {
  %a = tix.alloc() : memref<4xf32>
  // expected-error @+1 {{frees a buffer that is used or freed again}}
  tix.free %a : memref<4xf32>
  tix.library "f"(%a : memref<4xf32>)
  return
}

// -----

func.func @shared_slot() {
  %a = tix.alloc() {slot = 0} : memref<4xf32>
  // expected-error @+1 {{is in use while another buffer has slot 0}}
  %b = tix.alloc() {slot = 0} : memref<4xf32>
  tix.library "f"(%a : memref<4xf32>) outs(%b : memref<4xf32>)
  return
}
