// RUN: %roundtrip | filecheck %s

// CHECK: tile.try_descriptors if %large {
// CHECK-NEXT: %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A floordiv 2 mod 4 x B x f32>
// CHECK-NEXT: tile.kernel () configs [(A = 16, B = 8, warps = 4)] {
// CHECK-NEXT: %v = tile.descriptor_load %d[%n, %n] : !tile.box<A floordiv 2 mod 4 x B x f32>
// CHECK-NEXT: %t = tile.transpose %v [1, 0] : !tile.box<B x A floordiv 2 mod 4 x f32>
// CHECK-NEXT: %r = tile.reshape %t : !tile.box<1 x B x A mod 4 x f32>
// CHECK-NEXT: %wide = tile.repeat %r : !tile.box<A floordiv 4 x B x A mod 4 x f32>
// CHECK-NEXT: %b = tile.reshape %wide : !tile.block<A x B x f32>
// CHECK-NEXT: %w = tile.apply negf(%v) : !tile.box<A floordiv 2 mod 4 x B x f32>
// CHECK-NEXT: tile.descriptor_store %w, %d[%n, %n]
// CHECK-NEXT: }
// CHECK-NEXT: } else {
// CHECK-NEXT: tile.kernel () configs [(warps = 4)] {
// CHECK-NEXT: }
// CHECK-NEXT: }
func.func @f(%x: memref<8x8xf32>, %n: index, %large: i1) {
  tile.try_descriptors if %large {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A floordiv 2 mod 4 x B x f32>
    tile.kernel () configs [(A = 16, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A floordiv 2 mod 4 x B x f32>
      %t = tile.transpose %v [1, 0] : !tile.box<B x A floordiv 2 mod 4 x f32>
      %r = tile.reshape %t : !tile.box<1 x B x A mod 4 x f32>
      %wide = tile.repeat %r : !tile.box<A floordiv 4 x B x A mod 4 x f32>
      %b = tile.reshape %wide : !tile.block<A x B x f32>
      %w = tile.apply negf(%v) : !tile.box<A floordiv 2 mod 4 x B x f32>
      tile.descriptor_store %w, %d[%n, %n]
    }
  } else {
    tile.kernel () configs [(warps = 4)] {
    }
  }
  return
}
