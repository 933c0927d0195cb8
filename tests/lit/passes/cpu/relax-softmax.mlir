// RUN: opt-tool %s --relax-softmax | filecheck %s

// CHECK-LABEL: @softmax(
// CHECK: arith.cmpf ogt
// CHECK: %[[D:.*]] = math.copysign
// CHECK-NEXT: math.exp %[[D]]
// CHECK: math.copysign
func.func @softmax(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %rows = arith.constant 6 : index
  %n = arith.constant 9 : index
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<6x9xf32>
  %r = tix.kernel (%i < %rows) outs(%o = %empty : tensor<6x9xf32>) {
    %m = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %s = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      tix.yield %e : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      %p = arith.divf %e, %s : f32
      tix.store %p, %o[%i, %j] : tensor<6x9xf32>
    }
  }
  return %r : tensor<6x9xf32>
}

// CHECK-LABEL: @log_softmax(
// CHECK: arith.cmpf ogt
// CHECK: math.copysign
func.func @log_softmax(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %rows = arith.constant 6 : index
  %n = arith.constant 9 : index
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<6x9xf32>
  %r = tix.kernel (%i < %rows) outs(%o = %empty : tensor<6x9xf32>) {
    %m = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %s = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      tix.yield %e : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %l = math.log %s : f32
      %p = arith.subf %d, %l : f32
      tix.store %p, %o[%i, %j] : tensor<6x9xf32>
    }
  }
  return %r : tensor<6x9xf32>
}

// CHECK-LABEL: @an_exponential_that_escapes_needs_the_exact_maximum(
// CHECK: arith.maximumf
// CHECK: math.copysign
func.func @an_exponential_that_escapes_needs_the_exact_maximum(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %rows = arith.constant 6 : index
  %n = arith.constant 9 : index
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<6x9xf32>
  %r = tix.kernel (%i < %rows) outs(%o = %empty : tensor<6x9xf32>) {
    %m = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %s = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      tix.yield %e : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      %p = arith.minnumf %e, %s : f32
      tix.store %p, %o[%i, %j] : tensor<6x9xf32>
    }
  }
  return %r : tensor<6x9xf32>
}

// CHECK-LABEL: @a_difference_that_escapes_needs_the_exact_maximum(
// CHECK: arith.maximumf
// CHECK: math.copysign
func.func @a_difference_that_escapes_needs_the_exact_maximum(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %rows = arith.constant 6 : index
  %n = arith.constant 9 : index
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<6x9xf32>
  %r = tix.kernel (%i < %rows) outs(%o = %empty : tensor<6x9xf32>) {
    %m = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %s = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      tix.yield %e : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %p = arith.divf %s, %d : f32
      tix.store %p, %o[%i, %j] : tensor<6x9xf32>
    }
  }
  return %r : tensor<6x9xf32>
}

// CHECK-LABEL: @keeps_the_maximum_of_another_row(
// CHECK: arith.maximumf
// CHECK-NOT: math.copysign
// CHECK: return
func.func @keeps_the_maximum_of_another_row(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %rows = arith.constant 6 : index
  %n = arith.constant 9 : index
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tix.empty() : tensor<6x9xf32>
  %r = tix.kernel (%i < %rows) outs(%o = %empty : tensor<6x9xf32>) {
    %m = tix.reduce (%k < %n) identity(%lowest : f32) {
      %v = tix.load %y[%i, %k] : tensor<6x9xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.maximumf %a, %b : f32
      tix.yield %c : f32
    }
    %s = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      tix.yield %e : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.for (%j < %n) {
      %v = tix.load %x[%i, %j] : tensor<6x9xf32>
      %d = arith.subf %v, %m : f32
      %e = math.exp %d : f32
      %p = arith.divf %e, %s : f32
      tix.store %p, %o[%i, %j] : tensor<6x9xf32>
    }
  }
  return %r : tensor<6x9xf32>
}
