// RUN: opt-tool %s --pass-pipeline=form-tma --split-input-file --verify-diagnostics

func.func @stride(%x: memref<20x25xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    // expected-remark @+1 {{a stride of 100 bytes is not a multiple of 16}}
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @no_unit_stride(%x: memref<20x24xf32, strided<[96, 4]>>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    // expected-remark @+1 {{no dimension of its block has a stride of 1}}
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @short_rows(%x: memref<24x20xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 2, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    // expected-remark @+1 {{the rows of its box have 8 bytes, fewer than 16}}
    %v = tile.load %x[%j, %i] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @offset(%x: memref<20x28xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %c1 = arith.constant 1 : index
    %k = tile.apply addi(%j, %c1) : !tile.block<B x index>
    // expected-remark @+1 {{it starts at byte 4}}
    %v = tile.load %x[%i, %k] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @backwards(%x: memref<21x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %k = tile.apply subi(%c20, %i) : !tile.block<A x index>
    // expected-remark @+1 {{it runs backwards through memory}}
    %v = tile.load %x[%k, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @gather(%x: memref<20x24xf32>, %ids: memref<20xindex>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %k = tile.load %ids[%i] : !tile.block<A x index>
    // expected-remark @+1 {{its lanes do not lie at even steps in memory}}
    %v = tile.load %x[%k, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @uneven_split(%x: memref<20x4x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %q = tile.apply divui(%i, %c3) : !tile.block<A x index>
    %r = tile.apply remui(%i, %c3) : !tile.block<A x index>
    // expected-remark @+1 {{blocks of 8 lanes do not line up with an index split by 3}}
    %v = tile.load %x[%q, %r, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @rank(%x: memref<4x3x7x2x5x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %q = tile.apply divui(%i, %c4) : !tile.block<A x index>
    %r = tile.apply remui(%i, %c4) : !tile.block<A x index>
    %a = arith.remui %p, %c2 : index
    %b = arith.divui %p, %c2 : index
    // expected-remark @+1 {{it needs 6 dimensions, and a descriptor has at most 5}}
    %v = tile.load %x[%r, %p, %q, %a, %b, %j] : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @shared_memory(%x: memref<20x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 256, B = 256, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    // expected-remark @+1 {{the kernel would need 262144 bytes of shared memory}}
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    // expected-remark @+1 {{the kernel would need 262144 bytes of shared memory}}
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @ragged_store(%x: memref<20x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c23 = arith.constant 23 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c23 : !tile.block<B x index>
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    // expected-remark @+1 {{its rows end off a 16-byte boundary}}
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @atomic(%x: memref<20x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    // expected-remark @+1 {{it is atomic}}
    tile.store %v, %y[%i, %j] atomic addf
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @in_place(%x: memref<20x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    // expected-remark @+1 {{it must stay in order with another access}}
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    // expected-remark @+1 {{it must stay in order with another access}}
    tile.store %v, %x[%i, %j]
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @triangle(%x: memref<20x24xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %v = tile.load %x[%i, %j] : !tile.block<A x B x f32>
    %m = tile.apply cmpi.sle(%j, %i) : !tile.block<A x B x i1>
    // expected-remark @+1 {{its mask is not a box}}
    tile.store %v, %y[%i, %j] mask %m
  }
  return %y : memref<20x24xf32>
}

// -----

func.func @overhang(%x: memref<20x20xf32>) -> memref<20x24xf32> {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %c24 = arith.constant 24 : index
  %y = tix.alloc() : memref<20x24xf32>
  tile.kernel (%p < %c20 by A) configs [(A = 8, B = 32, warps = 4)] {
    %size = tile.block_size "A" : index
    %start = arith.muli %p, %size : index
    %i = tile.range %start to %c20 : !tile.block<A x index>
    %j = tile.range %c0 to %c24 : !tile.block<B x index>
    %m = tile.apply cmpi.sle(%j, %i) : !tile.block<A x B x i1>
    // expected-remark @+1 {{the box around it may leave the buffer}}
    %v = tile.load %x[%i, %j] mask %m : !tile.block<A x B x f32>
    tile.store %v, %y[%i, %j]
  }
  return %y : memref<20x24xf32>
}
