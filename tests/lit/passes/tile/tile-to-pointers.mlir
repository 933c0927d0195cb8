// RUN: opt-tool %s --pass-pipeline=tile-to-pointers | filecheck %s

// CHECK-LABEL: @one_offset_per_dimension
// CHECK: %[[START:.*]] = arith.muli %p, %c100
// CHECK-NEXT: %[[ROWS:.*]] = tile.apply muli(%a, %c100) : !tile.block<A x index>
// CHECK-NEXT: tile.pointer_load %x + %[[START]] + %[[ROWS]] + %b : !tile.block<A x B x f32>
// CHECK: %[[COLUMNS:.*]] = tile.apply muli(%b, %c7) : !tile.block<B x index>
// CHECK-NEXT: tile.pointer_store %v, %y + %a + %[[COLUMNS]] mask %m
// An access that is a pointer already stays.
// CHECK-NEXT: tile.pointer_store %v, %y + %b + %a{{$}}
func.func @one_offset_per_dimension(%x: memref<?x100xf32>, %y: memref<4x8xf32, strided<[1, 7]>>, %n: index) {
  tile.kernel (%p < %n) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %b = tile.lanes : !tile.block<B x index>
    %m = tile.apply cmpi.slt(%a, %n) : !tile.block<A x i1>
    %i = tile.apply addi(%p, %a) : !tile.block<A x index>
    %v = tile.load %x[%i, %b] : !tile.block<A x B x f32>
    tile.store %v, %y[%a, %b] mask %m
    tile.pointer_store %v, %y + %b + %a
  }
  return
}
