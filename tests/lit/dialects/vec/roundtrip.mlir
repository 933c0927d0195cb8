// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: func.func @memory
// CHECK-NEXT: vec.parallel (%task < %n) threaded %go {
// CHECK-NEXT:   %s = vec.load %x[%task] from memref<64xf32> -> f32
// CHECK-NEXT:   %v = vec.load %x[%task] mask %m : vector<8xi1> from memref<64xf32> -> vector<8xf32>
// CHECK-NEXT:   %g = vec.gather %x[%task + %at : vector<8xi32>] from memref<64xf32> -> vector<8xf32>
// CHECK-NEXT:   vec.store %s, %x[%n] of f32 to memref<64xf32>
// CHECK-NEXT:   vec.store %v, %x[%n] mask %m : vector<8xi1> of vector<8xf32> to memref<64xf32>
// CHECK-NEXT:   vec.scatter %g, %x[%n + %at : vector<8xi32>] mask %m : vector<8xi1> of vector<8xf32> to memref<64xf32>
// CHECK-NEXT:   vec.transpose 8 %x[%task by %n] to %y[%n by %task] : memref<64xf32> to memref<8x8xf32>
func.func @memory(%x: memref<64xf32>, %y: memref<8x8xf32>, %n: index, %go: i1, %m: vector<8xi1>, %at: vector<8xi32>) {
  vec.parallel (%task < %n) threaded %go {
    %s = vec.load %x[%task] from memref<64xf32> -> f32
    %v = vec.load %x[%task] mask %m : vector<8xi1> from memref<64xf32> -> vector<8xf32>
    %g = vec.gather %x[%task + %at : vector<8xi32>] from memref<64xf32> -> vector<8xf32>
    vec.store %s, %x[%n] of f32 to memref<64xf32>
    vec.store %v, %x[%n] mask %m : vector<8xi1> of vector<8xf32> to memref<64xf32>
    vec.scatter %g, %x[%n + %at : vector<8xi32>] mask %m : vector<8xi1> of vector<8xf32> to memref<64xf32>
    vec.transpose 8 %x[%task by %n] to %y[%n by %task] : memref<64xf32> to memref<8x8xf32>
  }
  return
}

// CHECK-LABEL: func.func @lanes
// CHECK-NEXT: %all = vec.splat %n : index -> vector<4xindex>
// CHECK-NEXT: %numbers = vec.iota : vector<4xindex>
// CHECK-NEXT: %m = vec.mask %n : vector<4xi1>
// CHECK-NEXT: %some = vec.any %m : vector<4xi1>
// CHECK-NEXT: %last = vec.extract %numbers[3] : vector<4xindex> -> index
// CHECK-NEXT: %two = vec.shuffle %all, %numbers [7, -1] : vector<4xindex>, vector<4xindex> -> vector<2xindex>
// CHECK-NEXT: %q = vec.per_lane "divsi" %numbers, %all : vector<4xindex>, vector<4xindex> -> vector<4xindex>
func.func @lanes(%n: index) {
  %all = vec.splat %n : index -> vector<4xindex>
  %numbers = vec.iota : vector<4xindex>
  %m = vec.mask %n : vector<4xi1>
  %some = vec.any %m : vector<4xi1>
  %last = vec.extract %numbers[3] : vector<4xindex> -> index
  %two = vec.shuffle %all, %numbers [7, -1] : vector<4xindex>, vector<4xindex> -> vector<2xindex>
  %q = vec.per_lane "divsi" %numbers, %all : vector<4xindex>, vector<4xindex> -> vector<4xindex>
  return
}

// CHECK-LABEL: @hints(
// CHECK-NEXT: vec.prefetch %x[%at] level 2 : memref<8xf32>
func.func @hints(%x: memref<8xf32>, %at: index) {
  vec.prefetch %x[%at] level 2 : memref<8xf32>
  return
}
