// RUN: opt-tool %s --pass-pipeline='lower{target=pallas}' --emit=pallas | filecheck %s

// CHECK-NOT: tilewright
// CHECK: from jax.experimental import pallas as pl
// CHECK: def tw_transpose_kernel0(in0, out0, *, B0, B1):
// CHECK-NEXT: v0 = jnp.transpose(in0[...], (1, 0))
// CHECK-NEXT: out0[...] = v0
// CHECK: def tw_transpose(arg0, *, interpret=False):
// CHECK-NEXT: with jax.enable_x64(False):
// CHECK: grid = (pl.cdiv(6000, B0), pl.cdiv(5000, B1))
// CHECK: in_specs=[pl.BlockSpec((B1, B0), lambda p0, p1: (p1, p0))],
// CHECK-NEXT: out_specs=[pl.BlockSpec((B0, B1), lambda p0, p1: (p0, p1))],
func.func @transpose(%x: tensor<5000x6000xf32>) -> tensor<6000x5000xf32> {
  %e = tensor.empty() : tensor<6000x5000xf32>
  %y = linalg.transpose ins(%x : tensor<5000x6000xf32>) outs(%e : tensor<6000x5000xf32>) permutation = [1, 0]
  return %y : tensor<6000x5000xf32>
}
