// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected a power of two up to 32 as 'warps', found "many"}}
  tix.kernel (%i < %n) attributes {warps = "many"} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected a power of two up to 32 as 'warps', found 64}}
  tix.kernel (%i < %n) attributes {warps = 64} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected a count from 1 to 1024 as 'group', found 0}}
  tix.kernel (%i < %n) attributes {group = 0} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected no value as 'split', found false}}
  tix.kernel (%i < %n) attributes {split = false} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected an integer that is not negative as 'number', found -1}}
  tix.kernel (%i < %n) attributes {number = -1} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected a dictionary of integers as 'chosen', found}}
  tix.kernel (%i < %n) attributes {chosen = {B0 = "wide"}} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected a dictionary of integer arrays as 'candidates', found}}
  tix.kernel (%i < %n) attributes {candidates = {B0 = 4}} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected 'unroll' on tix.for or tix.reduce or tix.scan or scf.for, found it on tix.kernel}}
  tix.kernel (%i < %n) attributes {unroll = 2} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.for' op expected a positive count as 'stages', found 0}}
  tix.kernel () { tix.for (%j < %n) attributes {stages = 0} {} }
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.scan' op expected a positive count as 'unroll', found 2.000000e+00 : f64}}
  tix.kernel () { tix.scan (%j < %n) attributes {unroll = 2.0} {} }
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.for' op expected 'warps' on tix.kernel, found it on tix.for}}
  tix.kernel () { tix.for (%j < %n) attributes {warps = 4} {} }
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tix.kernel' op expected 'warps' as a property, found it among the attributes}}
  "tix.kernel"() <{operandSegmentSizes = array<i32: 0, 0>, warps = 2}> ({ ^bb0: }) {warps = 4} : () -> ()
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'tile.kernel' op expected a count from 1 to 1024 as 'group', found 2048}}
  tile.kernel (%p < %n, %q < %n) configs [(warps = 4)] attributes {group = 2048} {}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'scf.for' op expected a positive count as 'unroll', found -4}}
  scf.for %i = %n to %n step %n {} {unroll = -4}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'scf.for' op expected a positive count as 'stages', found "3"}}
  scf.for %i = %n to %n step %n {} {stages = "3"}
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{'math.exp' op expected no value as 'approximate', found false}}
  %y = math.exp %x {approximate = false} : f32
  return
}

// -----

func.func @f(%n: index) {
  tix.kernel () {
    // expected-error @below {{'tix.for' op expected no value as 'matrix', found false}}
    tix.for (%j < %n) attributes {matrix = false} {}
  }
  return
}

// -----

func.func @f(%i: index, %x: memref<4xf32>) {
  tile.kernel () configs [(warps = 4)] {
    // expected-error @below {{'tile.load' op expected no value as 'scattered', found false}}
    %v = tile.load %x[%i] {scattered = false} : f32
  }
  return
}
