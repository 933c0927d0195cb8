// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @+1 {{casts a float to a wider float, found f32 to f16}}
  %0 = arith.extf %x : f32 to f16
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{casts an integer to a narrower integer}}
  %0 = arith.trunci %i : i32 to i64
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{casts an integer to index or back}}
  %0 = arith.index_cast %i : i32 to i64
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{casts between integers or floats of one width}}
  %0 = arith.bitcast %x : f32 to i64
  return
}

// -----

func.func @f(%u: vector<4xf32>) {
  // expected-error @+1 {{cannot change the shape}}
  %0 = arith.fptosi %u : vector<4xf32> to vector<8xi32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{supports 'roundingmode' only as to_nearest_even}}
  %0 = "arith.truncf"(%x) <{roundingmode = 9 : i32}> : (f32) -> f16
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{has no predicate 10}}
  %0 = "arith.cmpi"(%i, %i) <{predicate = 10}> : (i32, i32) -> i1
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{expected one of the predicates eq, ne}}
  %0 = arith.cmpi olt, %i, %i : i32
  return
}

// -----

func.func @f(%u: vector<4xf32>) {
  // expected-error @+1 {{expected vector<4xi1> to go with vector<4xf32>, found i1}}
  %0 = "math.isnan"(%u) : (vector<4xf32>) -> i1
  return
}

// -----

func.func @f(%x: f32, %i: i32) {
  // expected-error @+1 {{expected i1 to go with f32, found i32}}
  %0 = arith.select %i, %x, %x : i32, f32
  return
}

// -----

func.func @f(%i: i32, %u: vector<4xf32>) {
  // expected-error @+1 {{expected operands of one shape}}
  %0 = math.fpowi %u, %i : vector<4xf32>, i32
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{has 2 operands for the map}}
  %0 = affine.apply affine_map<(i) -> (i)>(%n, %n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected a map with one result}}
  %0 = affine.apply affine_map<(i) -> (i, i)>(%n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected a map with results}}
  %0 = affine.min affine_map<(i) -> ()>(%n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected a positive divisor, found 0}}
  %0 = affine.apply affine_map<(i) -> (i mod 0)>(%n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'*' by a dimension is not affine}}
  %0 = affine.apply affine_map<(i) -> (i * i)>(%n)
  return
}

// -----

func.func @f(%x: f32, %c: i1) {
  // expected-error @+1 {{needs an else region}}
  %0 = scf.if %c -> f32 {
    scf.yield %x : f32
  }
  return
}

// -----

func.func @f(%x: f32, %c: i1) {
  // expected-error @+1 {{expected a body that yields (f32), found (i1)}}
  %0 = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %c : i1
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{carries () but has results (f32)}}
  %0 = "scf.for"(%n, %n, %n) ({
  ^bb0(%j: index):
    scf.yield
  }) : (index, index, index) -> f32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{256 is not a value of type i8}}
  %0 = arith.constant dense<256> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{true is not a value of type f32}}
  %0 = arith.constant dense<true> : tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{0x10000 is not a value of type f16}}
  %0 = arith.constant dense<0x10000> : tensor<2xf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{a dense literal of shape [1] is not a tensor<2xi8>}}
  %0 = arith.constant dense<[1]> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected 2 bytes of data for tensor<2xi8>, found 3}}
  %0 = arith.constant dense<"0x010203"> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a string of hex digit pairs}}
  %0 = arith.constant dense<"0xZ"> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{resource '__elided__' has no data}}
  %0 = arith.constant dense_resource<__elided__> : tensor<2xi8>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{operand #0 does not dominate this use}}
  %0 = arith.addf %0, %x : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{operand #0 does not dominate this use}}
  %0 = arith.negf %1 : f32
  %1 = arith.negf %x : f32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{must be the last op in its block}}
  return
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{calls @g, which is not a function of this module}}
  call @g() : () -> ()
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{calls @f of type (f32) -> () as (f32) -> (f32)}}
  %0 = call @f(%x) : (f32) -> f32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected the name of a function as 'callee'}}
  "func.call"() : () -> ()
  return
}
