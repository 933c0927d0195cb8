// RUN: opt-tool %s --form-block-specs | filecheck %s

// A buffer from outside a loop holds what earlier steps wrote. One from inside does not.
// CHECK-LABEL: func @loop
// CHECK: pallas.ref update blocks %outer[B0]
// CHECK: pallas.ref write blocks %inner[B0]
func.func @loop(%n: index, %v: f32) -> memref<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %outer = tix.alloc() : memref<8xf32>
  scf.for %k = %c0 to %n step %c1 {
    %inner = tix.alloc() : memref<8xf32>
    tile.kernel () configs [(B0 = 8, warps = 4)] {
      %i = tile.range %c0 to %c8 : !tile.block<B0 x index>
      tile.store %v, %outer[%i]
      tile.store %v, %inner[%i]
    }
  }
  return %outer : memref<8xf32>
}

// CHECK-LABEL: func @branch
// CHECK: pallas.ref write blocks %first[B0]
// CHECK: pallas.ref update blocks %chosen[B0]
// CHECK: pallas.ref update blocks %second[B0]
func.func @branch(%c: i1, %v: f32) -> memref<8xf32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %first = tix.alloc() : memref<8xf32>
  %second = tix.alloc() : memref<8xf32>
  %chosen = scf.if %c -> (memref<8xf32>) {
    tile.kernel () configs [(B0 = 8, warps = 4)] {
      %i = tile.range %c0 to %c8 : !tile.block<B0 x index>
      tile.store %v, %first[%i]
    }
    scf.yield %first : memref<8xf32>
  } else {
    scf.yield %second : memref<8xf32>
  }
  tile.kernel () configs [(B0 = 8, warps = 4)] {
    %i = tile.range %c0 to %c8 : !tile.block<B0 x index>
    tile.store %v, %chosen[%i]
  }
  tile.kernel () configs [(B0 = 8, warps = 4)] {
    %i = tile.range %c0 to %c8 : !tile.block<B0 x index>
    tile.store %v, %second[%i]
  }
  return %second : memref<8xf32>
}
