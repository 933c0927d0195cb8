// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected a power of two for A, found 3}}
  tile.kernel () configs [(A = 3, warps = 1)] {
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected at most 32 warps, found 64}}
  tile.kernel () configs [(warps = 64)] {
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected an upper-case name for a block size, found size}}
  tile.kernel () configs [(size = 4, warps = 1)] {
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected a configuration to give warps}}
  tile.kernel () configs [(A = 4)] {
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected one or more configurations that name the same block sizes}}
  tile.kernel () configs [(A = 4, warps = 1), (B = 4, warps = 1)] {
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected block sizes among ['A', 'B'], found ['C']}}
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %c = tile.lanes : !tile.block<C x index>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  // expected-error @+1 {{expected blocks of at most 1048576 lanes, found 2097152}}
  tile.kernel () configs [(A = 2097152, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected no kernel inside a kernel}}
    tile.kernel () configs [(warps = 1)] {}
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected a block size among ['A', 'B'], found C}}
    %s = tile.block_size "C" : index
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected distinct dimensions, found A twice}}
    %c = tile.broadcast %v : !tile.block<A x A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected one dimension of index or i32}}
    %c = tile.lanes : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected an elementwise function, found cmpi.olt}}
    %c = tile.apply cmpi.olt(%a, %a) : !tile.block<A x i1>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected 2 operands for addi, found 1}}
    %c = tile.apply addi(%a) : !tile.block<A x index>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected operand elements of type (f32, f32), found (index, f32)}}
    %c = tile.apply addf(%a, %v) : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %b = tile.lanes : !tile.block<B x index>
    // expected-error @+1 {{expected a result of type (!tile.block<A x B x index>)}}
    %c = tile.apply addi(%a, %b) : !tile.block<A x index>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected a value that is already defined, found %later}}
    %c = tile.broadcast %later : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %b = tile.lanes : !tile.block<B x index>
    %m = tile.apply cmpi.slt(%a, %n) : !tile.block<A x i1>
    // expected-error @+1 {{expected an operand that broadcasts to ['B'], found ['A']}}
    %c = tile.load %x[%b] mask %m : !tile.block<B x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected indices of type (index), found (index, index)}}
    %c = tile.load %x[%a, %a] : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected a mask beside the fill value}}
    %c = tile.load %x[%a] fill %v : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected evict first or evict last, found soon}}
    %c = tile.load %x[%a] evict soon : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    // expected-error @+1 {{expected offsets of type index or i32, found f32}}
    tile.pointer_store %v, %x + %v
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected a condition's element of type (i1), found (index)}}
    tile.assert %a, "never"
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected results of tile.range after `beyond`}}
    %c = tile.pad %v with %v beyond %a : !tile.block<A x f32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected blocks of one shape with the dimension B}}
    %r = tile.reduce %a along B : index merge (%l, %h) { tile.yield %l : index }
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    // expected-error @+1 {{expected yielded values of type (index), found (f32)}}
    %r = tile.reduce %a along A : index merge (%l, %h) { tile.yield %v : f32 }
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index, %v: f32) {
  tile.kernel (%p < %n by A) configs [(A = 4, B = 8, warps = 1)] {
    %a = tile.lanes : !tile.block<A x index>
    %m = tile.apply cmpi.slt(%a, %n) : !tile.block<A x i1>
    // expected-error @+1 {{expected an operand that broadcasts to [], found ['A']}}
    tile.guard %m { %c = tile.load %x[%n] : f32
      tile.yield }
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected tile.lanes inside a tile.kernel}}
  %a = tile.lanes : !tile.block<A x index>
  return
}

// -----

func.func @f(%x: f32, %y: f32, %z: f32) {
  tile.kernel () configs [(M = 16, N = 16, K = 16, warps = 1)] {
    %a = tile.broadcast %x : !tile.block<M x K x f32>
    %b = tile.broadcast %y : !tile.block<M x K x f32>
    %c = tile.broadcast %z : !tile.block<M x N x f32>
    // expected-error @+1 {{expected blocks of rows x K, K x columns and rows x columns}}
    %d = tile.dot %a, %b into %c : !tile.block<M x N x f32>
  }
  return
}

// -----

func.func @f(%x: i32, %y: i32, %z: i32) {
  tile.kernel () configs [(M = 16, N = 16, K = 16, warps = 1)] {
    %a = tile.broadcast %x : !tile.block<M x K x i32>
    %b = tile.broadcast %y : !tile.block<K x N x i32>
    %c = tile.broadcast %z : !tile.block<M x N x i32>
    // expected-error @+1 {{expected operands of a float type or i8, found i32}}
    %d = tile.dot %a, %b into %c : !tile.block<M x N x i32>
  }
  return
}

// -----

func.func @f(%x: f16, %y: f16, %z: f16) {
  tile.kernel () configs [(M = 16, N = 16, K = 16, warps = 1)] {
    %a = tile.broadcast %x : !tile.block<M x K x f16>
    %b = tile.broadcast %y : !tile.block<K x N x f16>
    %c = tile.broadcast %z : !tile.block<M x N x f16>
    // expected-error @+1 {{expected operand elements}}
    %d = tile.dot %a, %b into %c : !tile.block<M x N x f16>
  }
  return
}

// -----

func.func @f(%x: i8, %y: i8, %z: i32) {
  tile.kernel () configs [(M = 16, N = 16, K = 16, warps = 1)] {
    %a = tile.broadcast %x : !tile.block<M x K x i8>
    %b = tile.broadcast %y : !tile.block<K x N x i8>
    %c = tile.broadcast %z : !tile.block<M x N x i32>
    // expected-error @+1 {{expected at least 32 lanes along K, found 16}}
    %d = tile.dot %a, %b into %c : !tile.block<M x N x i32>
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected two or more program ids to group, found 1}}
  tile.kernel (%p < %n) configs [(warps = 1)] attributes {group = 8} {
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected a count from 1 to 1024 as 'group', found 0}}
  tile.kernel (%p < %n, %q < %n) configs [(warps = 1)] attributes {group = 0} {
  }
  return
}

// -----

func.func @f(%x: f32, %y: memref<8xf32>, %n: index) {
  tile.kernel () configs [(A = 8, B = 8, warps = 1)] {
    %v = tile.broadcast %x : !tile.block<A x f32>
    // expected-error @+1 {{expected a block with the dimension B, found ['A']}}
    %l = tile.last %v along B : f32
  }
  return
}

// -----

func.func @f(%x: f32, %y: memref<8xf32>, %n: index) {
  tile.kernel () configs [(A = 8, B = 8, warps = 1)] {
    %v = tile.broadcast %x : !tile.block<A x f32>
    // expected-error @+1 {{found maximumf on f32}}
    tile.store %v, %y[%n] atomic maximumf
  }
  return
}

// -----

func.func @f(%x: f32, %y: memref<8xf32>, %n: index) {
  tile.kernel () configs [(A = 8, B = 8, warps = 1)] {
    %v = tile.broadcast %x : !tile.block<A x f32>
    // expected-error @+1 {{expected results}}
    %s = tile.scan %v along A : f32 merge (%a, %b) { tile.yield %a : f32 }
  }
  return
}

// -----

func.func @f(%y: memref<8xf32>) {
  // expected-error @+1 {{expected tile.barrier inside a tile.kernel}}
  tile.barrier %y
  return
}

// -----

func.func @f(%n: index) {
  tile.kernel () configs [(warps = 1)] {
    // expected-error @below {{'tile.barrier' op 'target' does not verify: index should be of base attribute memref}}
    tile.barrier %n
  }
  return
}
