// RUN: opt-tool %s --place-buffers | filecheck %s
// RUN: opt-tool %s --legalize-simd=target=scalar --emit=cpp | filecheck %s --check-prefix=CPP

// CHECK-LABEL: @by_size
// CHECK: tix.alloc() {stack} : memref<16xf32>
// CHECK: tix.alloc() : memref<4096xf32>
// CHECK: tix.alloc() : memref<65536xf32>
// CHECK: tix.alloc() {hoisted, stack} : memref<4096xf32>
// CHECK: tix.alloc() {hoisted, scratch} : memref<65536xf32>
// CPP: const tw::Scratch scratch(262144);
// CPP: alignas(64) float v{{[0-9]+}}[4096];
// CPP: for (int64_t
// CPP: alignas(64) float v{{[0-9]+}}[16];
// CPP: tw::Heap<float> v{{[0-9]+}}_heap({65536});
func.func @by_size(%x: memref<1xf32>) -> memref<1xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %false = arith.constant false
  %small = tix.alloc() : memref<16xf32>
  %middling = tix.alloc() : memref<4096xf32>
  %large = tix.alloc() : memref<65536xf32>
  %y = tix.alloc() : memref<1xf32>
  vec.parallel (%task < %c1) threaded %false {
    %row = tix.alloc() : memref<4096xf32>
    %panel = tix.alloc() : memref<65536xf32>
    %a = vec.load %x[%c0] from memref<1xf32> -> f32
    vec.store %a, %panel[%c1] of f32 to memref<65536xf32>
    %b = vec.load %panel[%c1] from memref<65536xf32> -> f32
    vec.store %b, %y[%c0] of f32 to memref<1xf32>
  }
  return %y : memref<1xf32>
}

// CHECK-LABEL: @keeps_results_and_dynamic_sizes
// CHECK-NOT: {{stack|scratch|hoisted}}
func.func @keeps_results_and_dynamic_sizes(%x: memref<?xf32>) -> memref<0xf32> {
  %n = tix.dim %x[0] : memref<?xf32>
  %temporary = tix.alloc(%n) : memref<?xf32>
  %y = tix.alloc() : memref<0xf32>
  return %y : memref<0xf32>
}
