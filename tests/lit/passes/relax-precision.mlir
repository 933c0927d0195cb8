// RUN: opt-tool %s --pass-pipeline=relax-precision | filecheck %s

// CHECK-LABEL: @by_use
// CHECK: %halved = tile.apply divf(%v, %v) {approximate} :
// CHECK: %error = tile.apply erf(%halved) {approximate} :
// CHECK: %stored = tile.apply divf(%v, %v) :
// CHECK: %floored = tile.apply sqrt(%v) :
func.func @by_use(%x: memref<8xf32>, %y: memref<8xbf16>) {
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.lanes : !tile.block<A x index>
    %v = tile.load %x[%i] : !tile.block<A x f32>
    %halved = tile.apply divf(%v, %v) : !tile.block<A x f32>
    %error = tile.apply erf(%halved) : !tile.block<A x f32>
    %stored = tile.apply divf(%v, %v) : !tile.block<A x f32>
    %floored = tile.apply sqrt(%v) : !tile.block<A x f32>
    %whole = tile.apply floor(%floored) : !tile.block<A x f32>
    %all = tile.apply fma(%error, %stored, %whole) : !tile.block<A x f32>
    %half = tile.apply narrow(%all) : !tile.block<A x bf16>
    tile.store %half, %y[%i]
    tile.store %stored, %x[%i]
  }
  return
}
