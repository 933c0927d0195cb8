// RUN: opt-tool %s --tix-to-tile --emit=triton --dump-pass-pipeline 2>&1 | filecheck %s
// RUN: opt-tool %s --tix-to-tile --tile-to-pointers --cse --emit=triton --dump-pass-pipeline 2>&1 | filecheck %s --check-prefix=PRESENT

// CHECK: tix-to-tile,infer-masks,tile-to-pointers)
// CHECK: tl.store(
// PRESENT: tix-to-tile,infer-masks,tile-to-pointers,cse)
func.func @ones() -> memref<5xf32> {
  %c5 = arith.constant 5 : index
  %one = arith.constant 1.0 : f32
  %y = tix.alloc() : memref<5xf32>
  tix.kernel (%i < %c5) {
    tix.store %one, %y[%i] : memref<5xf32>
  }
  return %y : memref<5xf32>
}
