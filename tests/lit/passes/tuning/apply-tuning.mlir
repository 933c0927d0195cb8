// RUN: opt-tool %s -p 'apply-tuning{choices=1:lanes=32}' | filecheck %s
// RUN: opt-tool %s -p 'apply-tuning{choices=1:lanes=24},tune-cpu' 2>&1 | filecheck %s --check-prefix=UNOFFERED
// RUN: not opt-tool %s -p 'apply-tuning{choices=2:lanes=32}' 2>&1 | filecheck %s --check-prefix=ABSENT
// RUN: not opt-tool %s -p 'apply-tuning{choices=lanes}' 2>&1 | filecheck %s --check-prefix=MISSPELT

// CHECK: tix.kernel () attributes {number = 0 : i64, chosen = {}}
// CHECK: attributes {number = 1 : i64, chosen = {lanes = 32 : i64}}
// CHECK-NEXT: tix.for (%{{.*}} < %n) lanes [16]

// UNOFFERED: remark: lanes=24 is ignored, since this kernel offers lanes=16,32,8,64,4
// UNOFFERED: tix.for (%{{.*}} < %n) lanes [16]
// ABSENT: error: cannot apply '2:lanes=32': the number of kernels is 2
// MISSPELT: error: expected a choice such as 0:lanes=32, found 'lanes'
func.func @two_kernels(%x: memref<f32>, %y: memref<70xf32>, %v: f32) {
  %n = arith.constant 70 : index
  tix.kernel () {
    tix.store %v, %x[] : memref<f32>
  }
  tix.kernel () lanes [] {
    tix.for (%j < %n) lanes [16] {
      tix.store %v, %y[%j] : memref<70xf32>
    }
  }
  return
}
