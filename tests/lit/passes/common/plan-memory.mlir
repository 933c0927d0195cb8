// RUN: opt-tool %s --plan-memory=arena=true | filecheck %s --check-prefix=ARENA
// RUN: opt-tool %s --plan-memory | filecheck %s --check-prefix=FREE

func.func private @step(%x: memref<?xf32>) -> memref<?xf32> {
  %n = tix.dim %x[0] : memref<?xf32>
  %y = tix.alloc(%n) : memref<?xf32>
  tix.kernel (%i < %n) {
    %v = tix.load %x[%i] : memref<?xf32>
    %w = arith.addf %v, %v : f32
    tix.store %w, %y[%i] : memref<?xf32>
  }
  return %y : memref<?xf32>
}

// Neighbours are in use together, and the result is the caller's.
// ARENA-LABEL: @chain
// ARENA: %a = tix.alloc(%n) {slot = 0 : i64}
// ARENA-NEXT: %b = tix.alloc(%n) {slot = 1 : i64}
// ARENA-NEXT: %c = tix.alloc(%n) {slot = 0 : i64}
// ARENA: %y = tix.alloc(%n) : memref
// FREE-LABEL: @chain
// FREE: outs(%b
// FREE-NEXT: tix.free %a
// FREE: outs(%c
// FREE-NEXT: tix.free %b
// FREE-NOT: tix.free
// FREE: return
func.func @chain(%x: memref<?xf32>) -> memref<?xf32> {
  %n = tix.dim %x[0] : memref<?xf32>
  %a = tix.alloc(%n) : memref<?xf32>
  tix.call @step(%x : memref<?xf32>) outs(%a : memref<?xf32>)
  %b = tix.alloc(%n) : memref<?xf32>
  tix.call @step(%a : memref<?xf32>) outs(%b : memref<?xf32>)
  %c = tix.alloc(%n) : memref<?xf32>
  tix.call @step(%b : memref<?xf32>) outs(%c : memref<?xf32>)
  %y = tix.alloc(%n) : memref<?xf32>
  tix.call @step(%c : memref<?xf32>) outs(%y : memref<?xf32>)
  return %y : memref<?xf32>
}

// ARENA-LABEL: @with_a_library
// ARENA: %given = tix.alloc(%n) {adopted}
// ARENA: tix.free %x
// ARENA: %kept = tix.alloc(%n) {adopted}
// ARENA-NEXT: tix.library "tilewright_allocate"() outs(%kept
// ARENA: tix.free %given
// FREE-LABEL: @with_a_library
// FREE: %given = tix.alloc(%n) {adopted}
// FREE: %kept = tix.alloc(%n) : memref
func.func @with_a_library(%x: memref<?xf32>) {
  %n = tix.dim %x[0] : memref<?xf32>
  %given = tix.alloc(%n) : memref<?xf32>
  tix.library "sort"(%x : memref<?xf32>) outs(%given : memref<?xf32>) allocates
  %kept = tix.alloc(%n) : memref<?xf32>
  tix.call @step(%given : memref<?xf32>) outs(%kept : memref<?xf32>)
  tix.library "log"(%kept : memref<?xf32>) retains
  return
}
