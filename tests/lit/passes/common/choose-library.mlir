// RUN: opt-tool %s --choose-library | filecheck %s --check-prefix=OWN
// RUN: opt-tool %s --choose-library=library=true | filecheck %s --check-prefix=LIBRARY

// OWN: func.func private @twice
// OWN-LABEL: @has_own
// OWN: tix.call @twice(%x : tensor<4xf32>) outs(%e : tensor<4xf32>)
// LIBRARY-NOT: @twice
// LIBRARY: tix.library "scale"(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) allocates -> tensor<4xf32>
func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

func.func @has_own(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = tix.empty() : tensor<4xf32>
  %y = tix.library "scale"(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) allocates own @twice -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// OWN-LABEL: @is_opaque
// OWN: tix.library "print"(%x : tensor<4xf32>) retains
// LIBRARY-LABEL: @is_opaque
// LIBRARY: tix.library "print"(%x : tensor<4xf32>) retains
func.func @is_opaque(%x: tensor<4xf32>) {
  tix.library "print"(%x : tensor<4xf32>) retains
  return
}
