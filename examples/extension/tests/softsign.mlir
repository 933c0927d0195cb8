// The op fuses with its neighbours, and keeps its own text where it has some.
// RUN: opt-tool %s --linalg-to-tix --fuse | filecheck %s --check-prefix=FUSED
// FUSED: tix.kernel
// FUSED-NOT: tix.kernel
// FUSED: math.exp
// FUSED-NEXT: toy.softsign
// FUSED-NOT: tix.kernel
// FUSED: arith.mulf

// RUN: opt-tool %s --lower=target=avx2 --check-each-pass | filecheck %s --check-prefix=AVX2
// AVX2: toy.softsign {{.*}} -> vector<8xf32>

// RUN: opt-tool %s --lower=target=scalar --check-each-pass | filecheck %s --check-prefix=DECOMPOSED
// DECOMPOSED-NOT: toy.softsign
// DECOMPOSED: arith.divf

// RUN: opt-tool %s --lower=target=cuda --emit=triton | filecheck %s --check-prefix=TRITON
// TRITON: def softsign(x):
// TRITON: (softsign(v{{[0-9]+}}))

func.func @main(%x: tensor<3x21xf32>) -> tensor<3x21xf32> {
  %e = math.exp %x : tensor<3x21xf32>
  %s = toy.softsign %e : (tensor<3x21xf32>) -> tensor<3x21xf32>
  %y = arith.mulf %s, %x : tensor<3x21xf32>
  func.return %y : tensor<3x21xf32>
}
