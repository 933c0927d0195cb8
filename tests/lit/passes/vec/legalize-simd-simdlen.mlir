// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx512}' --mlir-print-debuginfo | filecheck %s --check-prefix=ZMM
// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx512 simdlen=256}' | filecheck %s --check-prefix=YMM
// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx512 simdlen=1}' 2>&1 | filecheck %s --check-prefix=OFF
// RUN: opt-tool %s --pass-pipeline='legalize-simd{target=avx2 simdlen=512}' 2>&1 | filecheck %s --check-prefix=LACKING
// RUN: not opt-tool %s --pass-pipeline='legalize-simd{target=avx2},legalize-simd{target=avx512}' 2>&1 | filecheck %s --check-prefix=TWICE

// ZMM: vec.isa = "avx512"
// ZMM-COUNT-2: arith.addi {{.*}} : vector<32xi16> loc("model.py":3:4)

// YMM: vec.isa = "avx2"
// YMM-COUNT-4: arith.addi {{.*}} : vector<16xi16>

// OFF-NOT: remark
// OFF: vec.isa = "scalar"
// OFF-NOT: vector<

// LACKING: remark: SIMD is off: avx2 has no 512-bit vectors
// LACKING: vec.isa = "scalar"

// TWICE: error: the module is already legalized for avx2, not avx512
func.func @double(%x: memref<?xi16>, %i: index) {
  %v = vec.load %x[%i] from memref<?xi16> -> vector<64xi16>
  %s = arith.addi %v, %v : vector<64xi16> loc("model.py":3:4)
  vec.store %s, %x[%i] of vector<64xi16> to memref<?xi16>
  return
}
