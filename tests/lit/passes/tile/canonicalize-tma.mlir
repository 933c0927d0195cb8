// RUN: opt-tool %s --pass-pipeline=canonicalize-tma | filecheck %s
// RUN: opt-tool %s --pass-pipeline=canonicalize-tma,canonicalize-tma | filecheck %s

// The other order of composition would give [0, 2, 1].
// CHECK-LABEL: @compose
// CHECK: %v = tile.descriptor_load
// CHECK-NEXT: %w = tile.transpose %v [2, 1, 0]
// CHECK-NEXT: tile.descriptor_store %w
func.func @compose(%x: memref<8x8x8xf32>, %y: memref<8x8x8xf32>, %n: index, %s: f32) {
  tile.try_descriptors {
    %in = tile.descriptor %x + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    %out = tile.descriptor %y + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<C x B x A x f32>
    tile.kernel () configs [(A = 4, B = 8, C = 16, warps = 4)] {
      %v = tile.descriptor_load %in[%n, %n, %n] : !tile.box<A x B x C x f32>
      %t = tile.transpose %v [1, 2, 0] : !tile.box<B x C x A x f32>
      %w = tile.transpose %t [1, 0, 2] : !tile.box<C x B x A x f32>
      tile.descriptor_store %w, %out[%n, %n, %n]
    }
  } else {
  }
  return
}

// CHECK-LABEL: @unit_dimensions
// CHECK: %v = tile.descriptor_load
// CHECK-NEXT: tile.descriptor_store %v
func.func @unit_dimensions(%x: memref<8x8x8xf32>, %y: memref<8x8x8xf32>, %n: index, %s: f32) {
  tile.try_descriptors {
    %in = tile.descriptor %x + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    %out = tile.descriptor %y + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    tile.kernel () configs [(A = 4, B = 8, C = 16, warps = 4)] {
      %v = tile.descriptor_load %in[%n, %n, %n] : !tile.box<A x B x C x f32>
      %r = tile.reshape %v : !tile.box<A x B x C x 1 x f32>
      %t = tile.transpose %r [3, 0, 1, 2] : !tile.box<1 x A x B x C x f32>
      %same = tile.repeat %t : !tile.box<1 x A x B x C x f32>
      %w = tile.reshape %same : !tile.box<A x B x C x f32>
      tile.descriptor_store %w, %out[%n, %n, %n]
    }
  } else {
  }
  return
}

// CHECK-LABEL: @cancel_through_functions
// CHECK: %v = tile.descriptor_load
// CHECK-NEXT: %[[M:.*]] = tile.apply cmpf.ogt(%v, %s) : !tile.box<A x B x C x i1>
// CHECK-NEXT: %[[W:.*]] = tile.apply select(%[[M]], %v, %s) : !tile.box<A x B x C x f32>
// CHECK-NEXT: tile.descriptor_store %[[W]]
func.func @cancel_through_functions(%x: memref<8x8x8xf32>, %y: memref<8x8x8xf32>, %n: index, %s: f32) {
  tile.try_descriptors {
    %in = tile.descriptor %x + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    %out = tile.descriptor %y + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    tile.kernel () configs [(A = 4, B = 8, C = 16, warps = 4)] {
      %v = tile.descriptor_load %in[%n, %n, %n] : !tile.box<A x B x C x f32>
      %t = tile.transpose %v [2, 0, 1] : !tile.box<C x A x B x f32>
      %b = tile.reshape %t : !tile.block<A x B x C x f32>
      %m = tile.apply cmpf.ogt(%b, %s) : !tile.block<A x B x C x i1>
      %c = tile.apply select(%m, %b, %s) : !tile.block<A x B x C x f32>
      %r = tile.reshape %c : !tile.box<C x A x B x f32>
      %w = tile.transpose %r [1, 2, 0] : !tile.box<A x B x C x f32>
      tile.descriptor_store %w, %out[%n, %n, %n]
    }
  } else {
  }
  return
}

// CHECK-LABEL: @operands_in_different_orders
// CHECK: %t = tile.transpose %v [1, 0, 2]
// CHECK-NEXT: %r = tile.reshape %v
// CHECK-NEXT: %w = tile.apply addf(%t, %r)
func.func @operands_in_different_orders(%x: memref<8x8x8xf32>, %y: memref<8x8x8xf32>, %n: index, %s: f32) {
  tile.try_descriptors {
    %in = tile.descriptor %x + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<A x B x C x f32>
    %out = tile.descriptor %y + %n sizes [%n, %n, %n] strides [%n, %n, %n] : !tile.descriptor<B x A x C x f32>
    tile.kernel () configs [(A = 4, B = 8, C = 16, warps = 4)] {
      %v = tile.descriptor_load %in[%n, %n, %n] : !tile.box<A x B x C x f32>
      %t = tile.transpose %v [1, 0, 2] : !tile.box<B x A x C x f32>
      %r = tile.reshape %v : !tile.box<B x A x C x f32>
      %w = tile.apply addf(%t, %r) : !tile.box<B x A x C x f32>
      tile.descriptor_store %w, %out[%n, %n, %n]
    }
  } else {
  }
  return
}
