// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected one run, or one for each of 3 axes, found 2}}
  %v = pallas.view %x[%n, %n]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected 3 axes, found 1}}
  %r = pallas.ref read blocks %x[all]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected one of read, write, update, found peek}}
  %r = pallas.ref peek blocks %x[all, all, all]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected an order with each of 3 axes once, found [0, 0, 1]}}
  %r = pallas.ref read blocks %x[all, all, all] order [0, 0, 1]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected whole axes and no order for elements}}
  %r = pallas.ref read elements %x[all, all, B0]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected a block size, 1 or `all`}}
  %r = pallas.ref read blocks %x[2 by 0, all, all]
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected only tile.load and tile.store as users, found tix.dim}}
  %r = pallas.ref read blocks %x[all, all, all]
  %d = tix.dim %r[0] : memref<2x3x4xf32>
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected the kernel's block sizes and grid, found B0 by 0}}
  %r = pallas.ref read blocks %x[B0 by 0, all, all]
  tile.kernel (%p < %n) configs [(B0 = 8, warps = 4)] {
    %v = tile.load %r[%p, %p, %p] : f32
  }
  return
}

// -----

func.func @f(%x: memref<2x3x4xf32>, %n: index) {
  // expected-error @+1 {{expected no store to a reference that is only read}}
  %r = pallas.ref read blocks %x[all, all, all]
  tile.kernel (%p < %n) configs [(warps = 4)] {
    %v = tile.load %r[%p, %p, %p] : f32
    tile.store %v, %r[%p, %p, %p]
  }
  return
}
