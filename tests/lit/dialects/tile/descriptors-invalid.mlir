// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    // expected-error @+1 {{expected 2 sizes and strides, found 1}}
    %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    // expected-error @+1 {{expected at most 5 dimensions, found 6}}
    %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<1 x 1 x 1 x 1 x 1 x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    // expected-error @+1 {{expected an element of type (f32), found (f16)}}
    %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<B x f16>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    // expected-error @+1 {{expected a block size or 1, found 4}}
    %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<4 x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    // expected-error @+1 {{expected a positive number after mod, found 0}}
    %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<B mod 0 x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  // expected-error @+1 {{in the first region of a tile.try_descriptors}}
  %d = tile.descriptor %x + %n sizes [%n] strides [%n] : !tile.descriptor<B x f32>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected one tile.kernel in a region}}
  tile.try_descriptors {
  } else {
    %m = arith.addi %n, %n : index
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 2, warps = 4)] {
      // expected-error @+1 {{expected rows of at least 16 bytes, found 8}}
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, warps = 4)] {
      // expected-error @+1 {{expected block sizes among ['A'], found ['B']}}
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      // expected-error @+1 {{expected coordinates of type (index, index), found (index)}}
      %v = tile.descriptor_load %d[%n] : !tile.box<A x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      %t = tile.transpose %v [1, 0] : !tile.box<B x A x f32>
      // expected-error @+1 {{expected a box of type}}
      tile.descriptor_store %t, %d[%n, %n]
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected a permutation of 2 dimensions, found [1, 1]}}
      %t = tile.transpose %v [1, 1] : !tile.box<B x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected a result of type}}
      %t = tile.transpose %v [1, 0] : !tile.box<A x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected a result of 32 lanes, found 8}}
      %t = tile.reshape %v : !tile.box<B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected lengths that are powers of two, found [3]}}
      %t = tile.reshape %v : !tile.box<B mod 3 x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected a box that broadcasts to}}
      %t = tile.repeat %v : !tile.box<B x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      %b = tile.reshape %v : !tile.block<A x B x f32>
      // expected-error @+1 {{expected only scalars and boxes of one shape}}
      %t = tile.apply addf(%v, %b) : !tile.box<A x B x f32>
    }
  } else {
  }
  return
}

// -----

func.func @f(%x: memref<8x8xf32>, %n: index) {
  tile.try_descriptors {
    %d = tile.descriptor %x + %n sizes [%n, %n] strides [%n, %n] : !tile.descriptor<A x B x f32>
    tile.kernel () configs [(A = 4, B = 8, warps = 4)] {
      %v = tile.descriptor_load %d[%n, %n] : !tile.box<A x B x f32>
      // expected-error @+1 {{expected a block or a scalar}}
      tile.store %v, %x[%n, %n]
    }
  } else {
  }
  return
}
