// RUN: opt-tool %s --emit=pallas --split-input-file --verify-diagnostics

func.func @f(%x: memref<8xi32>, %n: index) {
  %one = arith.constant 1 : i32
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @+1 {{cannot emit 'tile.store' as Pallas: run form-block-specs first}}
    tile.store %one, %x[%p]
  }
  return
}

// -----

func.func @f(%x: memref<8xi32>, %n: index) {
  %one = arith.constant 1 : i32
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @+1 {{cannot emit 'tile.pointer_store' as Pallas}}
    tile.pointer_store %one, %x + %p
  }
  return
}

// -----

func.func @f(%x: memref<8xi32>, %n: index) {
  %one = arith.constant 1 : i32
  %r = pallas.ref update elements %x[all]
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @+1 {{cannot emit 'tile.store' as Pallas: JAX has no scatter by xori}}
    tile.store %one, %r[%p] atomic xori
  }
  return
}

// -----

func.func @f(%x: memref<8xi32>, %n: index) {
  %one = arith.constant 1 : i32
  %r = pallas.ref update blocks %x[1 by 0]
  tile.kernel (%p < %n) configs [(warps = 4)] {
    // expected-error @+1 {{cannot emit 'tile.store' as Pallas: index 0 is not `1 by 0`}}
    tile.store %one, %r[%n]
  }
  return
}
