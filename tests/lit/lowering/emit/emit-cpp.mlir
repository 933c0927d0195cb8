// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx512},cse' --emit=cpp | filecheck %s --check-prefixes=CHECK,ZMM
// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx2},cse' --emit=cpp | filecheck %s --check-prefixes=CHECK,YMM
// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=scalar},cse' --emit=cpp | filecheck %s --check-prefix=SCALAR
// RUN: not opt-tool %s --emit=cpp 2>&1 | filecheck %s --check-prefix=EARLY

// CHECK: 1: "needs \"rows\""
// CHECK: #include <immintrin.h>
// Only the helpers in use are pasted in, and a serial kernel needs no OpenMP.
// CHECK-NOT: {{omp |tanh|Heap}}
// CHECK: F exp(F x)
// CHECK-NOT: {{omp |tanh|Heap}}

// CHECK: extern "C" int tw_scaled_shapes(const int64_t* sizes, int64_t* result_sizes) {
// CHECK: return 1;
// CHECK-NEXT: result_sizes[0] =

// CHECK: TW_KERNEL int tw_scaled_kernel0(
// CHECK: float* __restrict arg0
// ZMM: const __m512 [[X:v[0-9]+]] = _mm512_maskz_loadu_ps([[M:v[0-9]+]], arg0 + [[AT:v[0-9]+]]);
// ZMM-NEXT: const __m512 [[E:v[0-9]+]] = tw::exp([[X]]);
// ZMM-NEXT: const __m512 [[H:v[0-9]+]] = _mm512_mul_ps([[E]], _mm512_set1_ps(0.5f));
// ZMM-NEXT: const __m512 [[Y:v[0-9]+]] = _mm512_max_ps([[H]], [[X]]);
// ZMM-NEXT: _mm512_mask_storeu_ps(result0 + [[AT]], [[M]], [[Y]]);
// YMM: _mm256_maskload_ps(arg0 +
// YMM-NOT: _mm256_cmp_ps
// YMM: _mm256_max_ps(
// YMM: tw::store_first<8>(result0 +

// CHECK: extern "C" int tw_scaled(void* const* buffers, const int64_t* sizes) {

// SCALAR-NOT: {{immintrin|_mm}}
// SCALAR: __builtin_expf(
// SCALAR-NOT: _mm

// EARLY: error: C++ is emitted from legalized code
func.func @scaled(%x: memref<?x8xf32>) -> memref<?x8xf32> {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %half = arith.constant 0.5 : f32
  %false = arith.constant false
  %rows = tix.dim %x[0] : memref<?x8xf32>
  %some = arith.cmpi sgt, %rows, %c0 : index
  cf.assert %some, "needs \"rows\""
  %y = tix.alloc(%rows) : memref<?x8xf32>
  vec.parallel (%row < %rows) threaded %false {
    %at = arith.muli %row, %c8 : index
    %m = vec.mask %c5 : vector<8xi1>
    %halves = vec.splat %half : f32 -> vector<8xf32>
    %v = vec.load %x[%at] mask %m : vector<8xi1> from memref<?x8xf32> -> vector<8xf32>
    %e = math.exp %v : vector<8xf32>
    %h = arith.mulf %e, %halves : vector<8xf32>
    %greater = arith.cmpf ogt, %h, %v : vector<8xf32>
    %r = arith.select %greater, %h, %v : vector<8xi1>, vector<8xf32>
    vec.store %r, %y[%at] mask %m : vector<8xi1> of vector<8xf32> to memref<?x8xf32>
  }
  return %y : memref<?x8xf32>
}
