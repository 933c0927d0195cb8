// RUN: opt-tool %s --pass-pipeline='lower{target=cuda}' --emit=triton | filecheck %s
// RUN: not opt-tool %s --pass-pipeline=bufferize --emit=triton 2>&1 | filecheck %s --check-prefix=EARLY

// CHECK: @triton.jit
// CHECK-NEXT: def tw_gate_kernel0(in0, out0, B0: tl.constexpr):
// CHECK-NEXT: p0 = tl.program_id(0)
// CHECK-NEXT: i0 = p0 * B0
// CHECK-NEXT: lanes0 = tl.arange(0, B0)
// CHECK-NEXT: m0 = i0 + lanes0 < 1000
// CHECK-NEXT: v0 = tl.load(in0 + i0 + lanes0, mask=m0)
// CHECK-NEXT: v1 = tl.sigmoid(v0)
// CHECK-NEXT: tl.store(out0 + i0 + lanes0, v1, mask=m0)
// CHECK: def tw_gate(arg0, *, device="cuda"):
// CHECK-NEXT: buffer0 = torch.empty((1000,), dtype=torch.float32, device=device)
// CHECK: tw_gate_kernel0[(4,)](
// CHECK: return (buffer0,)

// EARLY: error: cannot emit 'tix.kernel' as Triton: run tix-to-tile first
func.func @gate(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %n = arith.constant 1000 : index
  %e = tix.empty() : tensor<1000xf32>
  %r = tix.kernel (%i < %n) outs(%out = %e : tensor<1000xf32>) lanes [256] {
    %v = tix.load %x[%i] : tensor<1000xf32>
    %s = tix.sigmoid %v : f32
    tix.store %s, %out[%i] : tensor<1000xf32>
  }
  return %r : tensor<1000xf32>
}
