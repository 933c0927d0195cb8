// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx2},cse' | filecheck %s

// CHECK: vec.isa = "avx2"

// CHECK-LABEL: func.func @already_legal
// CHECK-NEXT: %[[V:.*]] = vec.load %x[%i] from memref<?xf32> -> vector<8xf32>
// CHECK-NEXT: %[[E:.*]] = math.exp %[[V]] : vector<8xf32>
// CHECK-NEXT: vec.store %[[E]], %x[%i] of vector<8xf32>
// CHECK-NEXT: return
func.func @already_legal(%x: memref<?xf32>, %i: index) {
  %v = vec.load %x[%i] from memref<?xf32> -> vector<8xf32>
  %e = math.exp %v : vector<8xf32>
  vec.store %e, %x[%i] of vector<8xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @widened
// CHECK-NEXT: %[[V:.*]] = vec.load %x[%i] from memref<?xf32> -> vector<2xf32>
// CHECK-NEXT: %[[W:.*]] = vec.shuffle %[[V]] [0, 1, -1, -1, -1, -1, -1, -1]
// CHECK-NEXT: %[[S:.*]] = arith.mulf %[[W]], %[[W]] : vector<8xf32>
// CHECK-NEXT: %[[N:.*]] = vec.shuffle %[[S]] [0, 1]
// CHECK-NEXT: vec.store %[[N]], %x[%i] of vector<2xf32>
func.func @widened(%x: memref<?xf32>, %i: index) {
  %v = vec.load %x[%i] from memref<?xf32> -> vector<2xf32>
  %s = arith.mulf %v, %v : vector<2xf32>
  vec.store %s, %x[%i] of vector<2xf32> to memref<?xf32>
  return
}

// The narrow side of a cast is loaded in the pieces that the wide side needs.
// CHECK-LABEL: func.func @mixed_widths
// CHECK-COUNT-2: vec.load {{.*}} -> vector<4xf32>
// CHECK-NOT: vec.shuffle
// CHECK-COUNT-2: arith.extf {{.*}} : vector<4xf32> to vector<4xf64>
func.func @mixed_widths(%x: memref<?xf32>, %y: memref<?xf64>, %i: index) {
  %v = vec.load %x[%i] from memref<?xf32> -> vector<8xf32>
  %w = arith.extf %v : vector<8xf32> to vector<8xf64>
  vec.store %w, %y[%i] of vector<8xf64> to memref<?xf64>
  return
}

// Of four registers, one is wholly on, one has 3 lanes and two are wholly off.
// CHECK-LABEL: func.func @constant_tail
// CHECK: %[[M:.*]] = vec.mask %c3 : vector<8xi1>
// CHECK: vec.load %x[%i] from
// CHECK-NEXT: vec.load %x[%{{.*}}] mask %[[M]]
// CHECK-NEXT: math.sqrt
// CHECK-NEXT: math.sqrt
// CHECK-NEXT: vec.store %{{.*}}, %x[%i] of
// CHECK-NEXT: vec.store %{{.*}}, %x[%{{.*}}] mask %[[M]]
// CHECK-NEXT: return
func.func @constant_tail(%x: memref<?xf32>, %i: index) {
  %c11 = arith.constant 11 : index
  %m = vec.mask %c11 : vector<32xi1>
  %v = vec.load %x[%i] mask %m : vector<32xi1> from memref<?xf32> -> vector<32xf32>
  %r = math.sqrt %v : vector<32xf32>
  vec.store %r, %x[%i] mask %m : vector<32xi1> of vector<32xf32> to memref<?xf32>
  return
}

// Halves that are whole registers cost no shuffle.
// CHECK-LABEL: func.func @accumulators
// CHECK: scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>) {
// CHECK: }
// CHECK-NEXT: %[[SUM:.*]] = arith.addf {{.*}} : vector<8xf32>
// CHECK-NEXT: vec.store %[[SUM]]
func.func @accumulators(%x: memref<?xf32>, %i: index, %n: index) {
  %first = vec.load %x[%i] from memref<?xf32> -> vector<16xf32>
  %total = scf.for %j = %i to %n step %i iter_args(%a = %first) -> (vector<16xf32>) {
    %v = vec.load %x[%j] from memref<?xf32> -> vector<16xf32>
    %b = arith.addf %a, %v : vector<16xf32>
    scf.yield %b : vector<16xf32>
  }
  %low = vec.shuffle %total [0, 1, 2, 3, 4, 5, 6, 7] : vector<16xf32> -> vector<8xf32>
  %high = vec.shuffle %total [8, 9, 10, 11, 12, 13, 14, 15] : vector<16xf32> -> vector<8xf32>
  %sum = arith.addf %low, %high : vector<8xf32>
  vec.store %sum, %x[%i] of vector<8xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @missing_instructions
// CHECK: %[[GREATER:.*]] = arith.cmpi sgt, %[[A:.*]], %[[B:.*]] : vector<4xi64>
// CHECK-NEXT: %[[MAX:.*]] = arith.select %[[GREATER]], %[[A]], %[[B]]
// CHECK-NEXT: vec.per_lane "divsi" %[[MAX]], %[[B]]
func.func @missing_instructions(%x: memref<?xi64>, %i: index, %j: index) {
  %a = vec.load %x[%i] from memref<?xi64> -> vector<4xi64>
  %b = vec.load %x[%j] from memref<?xi64> -> vector<4xi64>
  %max = arith.maxsi %a, %b : vector<4xi64>
  %q = arith.divsi %max, %b : vector<4xi64>
  vec.store %q, %x[%i] of vector<4xi64> to memref<?xi64>
  return
}

// CHECK-LABEL: func.func @scalar_math
// CHECK: math.exp %{{.*}} : vector<8xf32>
// CHECK-NEXT: vec.extract
// CHECK-NEXT: math.sqrt %{{.*}} : f32
func.func @scalar_math(%x: memref<?xf32>, %i: index) {
  %v = vec.load %x[%i] from memref<?xf32> -> f32
  %e = math.exp %v : f32
  %r = math.sqrt %e : f32
  vec.store %r, %x[%i] of f32 to memref<?xf32>
  return
}
