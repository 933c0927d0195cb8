// RUN: opt-tool %s --linalg-to-tix --cse --check-each-pass 2>&1 | filecheck %s
// RUN: mkdir -p %t && not env TMPDIR=%t opt-tool %s --load-plugin %S/../../faulty_passes.py \
// RUN:   --linalg-to-tix --swap-subtractions --cse --check-each-pass 2>&1 | filecheck %s --check-prefix=FAULT

// CHECK: note: 1 of 3 passes changed the IR, and kept its results on 6 generated sets of inputs
// CHECK: note: no emitted code was run
// CHECK: tix.kernel

// FAULT: check-each-pass.mlir:14:5: error: pass 'swap-subtractions' changed the results of 'f': result 0 at [0]
// FAULT-NEXT: reproducer: {{.*}}reproducer.mlir
func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.map ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) (%a: f32, %b: f32, %c: f32) {
    %product = arith.mulf %a, %b : f32
    %difference = arith.subf %product, %b : f32
    linalg.yield %difference : f32
  }
  return %r : tensor<?xf32>
}
