// RUN: opt-tool %s --block-contractions=target=avx2 | filecheck %s

// CHECK-LABEL: @chunks_of_a_long_sum(
// CHECK: scf.for
// CHECK: tix.load %b
// CHECK: tix.store %{{.*}}, %packed
// CHECK: tix.for {{.*}} lanes [16]
// CHECK: scf.for {{.*}} iter_args
// CHECK: tix.load %packed
// CHECK-NOT: imminent
// CHECK: tix.load %a
// CHECK-COUNT-6: math.fma
// CHECK: tix.load %sums
// CHECK: arith.negf
func.func @chunks_of_a_long_sum(%a: memref<12x260xf32>, %b: memref<260x32xf32>) -> memref<12x32xf32> {
  %m = arith.constant 12 : index
  %depth = arith.constant 260 : index
  %n = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<12x32xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<12x260xf32>
      %y = tix.load %b[%k, %j] : memref<260x32xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<12x32xf32>
  }
  return %c : memref<12x32xf32>
}

// CHECK-LABEL: @a_large_panel_is_prefetched(
// CHECK: scf.for {{.*}} iter_args
// CHECK: tix.load %packed
// CHECK: tix.prefetch %packed{{.*}} imminent
// CHECK: math.fma
func.func @a_large_panel_is_prefetched(%a: memref<192x256xf32>, %b: memref<256x512xf32>) -> memref<192x512xf32> {
  %m = arith.constant 192 : index
  %depth = arith.constant 256 : index
  %n = arith.constant 512 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<192x512xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<192x256xf32>
      %y = tix.load %b[%k, %j] : memref<256x512xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<192x512xf32>
  }
  return %c : memref<192x512xf32>
}

// CHECK-LABEL: @a_transposed_left_factor_is_packed(
// CHECK: tix.load %a
// CHECK: tix.store %{{.*}}, %packed
// CHECK: tix.load %b
// CHECK: tix.store %{{.*}}, %packed
func.func @a_transposed_left_factor_is_packed(%a: memref<20x36xf32>, %b: memref<20x48xf32>) -> memref<36x48xf32> {
  %m = arith.constant 36 : index
  %depth = arith.constant 20 : index
  %n = arith.constant 48 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<36x48xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%k, %i] : memref<20x36xf32>
      %y = tix.load %b[%k, %j] : memref<20x48xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<36x48xf32>
  }
  return %c : memref<36x48xf32>
}

// CHECK-LABEL: @few_rows_take_the_lanes(
// CHECK: tix.load %a
// CHECK: tix.store %{{.*}}, %packed
// CHECK: scf.for {{.*}} iter_args
// CHECK: tix.load %b
func.func @few_rows_take_the_lanes(%a: memref<8x64xf32>, %b: memref<90x64xf32>) -> memref<8x90xf32> {
  %m = arith.constant 8 : index
  %depth = arith.constant 64 : index
  %n = arith.constant 90 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<8x90xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<8x64xf32>
      %y = tix.load %b[%j, %k] : memref<90x64xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<8x90xf32>
  }
  return %c : memref<8x90xf32>
}

// CHECK-LABEL: @constants_are_packed_now(
// CHECK: %packed = tix.constant {{.*}} -> memref<1x1x1x5x8xf32>
// CHECK-NOT: tix.store
// CHECK: tix.load %packed
func.func @constants_are_packed_now(%a: memref<12x5xf32>) -> memref<12x7xf32> {
  %m = arith.constant 12 : index
  %depth = arith.constant 5 : index
  %n = arith.constant 7 : index
  %zero = arith.constant 0.0 : f32
  %b = tix.constant dense<[[3.0, 0.0, 3.0, 0.0, -3.0, -1.0, 1.0],
      [0.0, 0.0, 3.0, 3.0, -1.0, 0.0, -1.0],
      [1.0, -2.0, 1.0, -2.0, -1.0, -2.0, 3.0],
      [-3.0, 1.0, 3.0, -1.0, 1.0, 2.0, 3.0],
      [1.0, -2.0, -1.0, -3.0, 2.0, -3.0, 3.0]]> : tensor<5x7xf32> -> memref<5x7xf32>
  %c = tix.alloc() : memref<12x7xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<12x5xf32>
      %y = tix.load %b[%k, %j] : memref<5x7xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<12x7xf32>
  }
  return %c : memref<12x7xf32>
}

// CHECK-LABEL: @keeps_a_product_without_reuse(
// CHECK: tix.reduce
func.func @keeps_a_product_without_reuse(%a: memref<8x40xf32>, %b: memref<40x8xf32>) -> memref<8x8xf32> {
  %m = arith.constant 8 : index
  %depth = arith.constant 40 : index
  %n = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<8x8xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<8x40xf32>
      %y = tix.load %b[%k, %i] : memref<40x8xf32>
      %term = arith.mulf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<8x8xf32>
  }
  return %c : memref<8x8xf32>
}

// CHECK-LABEL: @keeps_a_sum_of_sums(
// CHECK: tix.reduce
func.func @keeps_a_sum_of_sums(%a: memref<8x40xf32>, %b: memref<40x16xf32>) -> memref<8x16xf32> {
  %m = arith.constant 8 : index
  %depth = arith.constant 40 : index
  %n = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %c = tix.alloc() : memref<8x16xf32>
  tix.kernel (%i < %m, %j < %n) {
    %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
      %x = tix.load %a[%i, %k] : memref<8x40xf32>
      %y = tix.load %b[%k, %j] : memref<40x16xf32>
      %term = arith.addf %x, %y : f32
      tix.yield %term : f32
    } merge (%p, %q) {
      %r = arith.addf %p, %q : f32
      tix.yield %r : f32
    }
    %negated = arith.negf %sum : f32
    tix.store %negated, %c[%i, %j] : memref<8x16xf32>
  }
  return %c : memref<8x16xf32>
}

// The factor cannot be packed ahead of the loop that fills %row.
// CHECK-LABEL: @keeps_a_factor_from_a_buffer_of_the_kernel(
// CHECK: tix.reduce
func.func @keeps_a_factor_from_a_buffer_of_the_kernel(%x: memref<16x40xf32>) -> memref<16x16xf32> {
  %c16 = arith.constant 16 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %y = tix.alloc() : memref<16x16xf32>
  tix.kernel (%i < %c16, %n < %c16) {
    %row = tix.alloc() : memref<40xf32>
    tix.for (%j < %c40) {
      %e = tix.load %x[%i, %j] : memref<16x40xf32>
      tix.store %e, %row[%j] : memref<40xf32>
    }
    %s = tix.reduce (%k < %c40) identity(%zero : f32) {
      %e = tix.load %row[%k] : memref<40xf32>
      %g = tix.load %x[%i, %k] : memref<16x40xf32>
      %h = arith.addf %e, %g : f32
      %w = tix.load %x[%n, %k] : memref<16x40xf32>
      %t = arith.mulf %h, %w : f32
      tix.yield %t : f32
    } merge (%a, %b) {
      %m = arith.addf %a, %b : f32
      tix.yield %m : f32
    }
    tix.store %s, %y[%i, %n] : memref<16x16xf32>
  }
  return %y : memref<16x16xf32>
}
