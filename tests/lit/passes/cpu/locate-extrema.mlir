// RUN: opt-tool %s --locate-extrema | filecheck %s

// CHECK-LABEL: @argmax(
// CHECK: %[[MAX:.*]] = tix.reduce {{.*}} identity(%ninf : f32)
// CHECK: tix.reduce {{.*}} identity(%{{.*}} : i32)
// CHECK: arith.cmpf oeq, %{{.*}}, %[[MAX]]
// CHECK: arith.minsi
func.func @argmax(%x: tensor<4x40xf32>) -> tensor<4xindex> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %c9223372036854775807 = arith.constant 9223372036854775807 : index
  %ninf = arith.constant 0xFF800000 : f32
  %r_empty = tix.empty() : tensor<4xindex>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xindex>) {
    %best, %v = tix.reduce (%k < %c40) identity(%ninf : f32, %c9223372036854775807 : index) {
      %e = tix.load %x[%i, %k] : tensor<4x40xf32>
      %t = math.floor %e : f32
      tix.yield %t, %k : f32, index
    } merge (%a, %a_at, %b, %b_at) {
      %max = arith.maximumf %a, %b : f32
      %lowest = arith.minsi %a_at, %b_at : index
      %b_ahead = arith.cmpf ugt, %b, %a : f32
      %a_number = arith.cmpf oeq, %a, %a : f32
      %b_wins = arith.andi %b_ahead, %a_number : i1
      %a_ahead = arith.cmpf ugt, %a, %b : f32
      %b_number = arith.cmpf oeq, %b, %b : f32
      %a_wins = arith.andi %a_ahead, %b_number : i1
      %rest = arith.select %b_wins, %b_at, %lowest : index
      %at = arith.select %a_wins, %a_at, %rest : index
      tix.yield %max, %at : f32, index
    }
    tix.store %v, %o[%i] : tensor<4xindex>
  }
  return %r : tensor<4xindex>
}

// CHECK-LABEL: @long_row(
// CHECK: tix.reduce (%{{.*}} < %c3)
// CHECK: arith.minsi %{{.*}}c2048
// CHECK: identity(%{{.*}} : i32)
func.func @long_row(%x: tensor<4x5000xf32>) -> tensor<4xindex> {
  %c4 = arith.constant 4 : index
  %c5000 = arith.constant 5000 : index
  %c9223372036854775807 = arith.constant 9223372036854775807 : index
  %ninf = arith.constant 0xFF800000 : f32
  %r_empty = tix.empty() : tensor<4xindex>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xindex>) {
    %best, %v = tix.reduce (%k < %c5000) identity(%ninf : f32, %c9223372036854775807 : index) {
      %e = tix.load %x[%i, %k] : tensor<4x5000xf32>
      %t = math.floor %e : f32
      tix.yield %t, %k : f32, index
    } merge (%a, %a_at, %b, %b_at) {
      %max = arith.maximumf %a, %b : f32
      %lowest = arith.minsi %a_at, %b_at : index
      %b_ahead = arith.cmpf ugt, %b, %a : f32
      %a_number = arith.cmpf oeq, %a, %a : f32
      %b_wins = arith.andi %b_ahead, %a_number : i1
      %a_ahead = arith.cmpf ugt, %a, %b : f32
      %b_number = arith.cmpf oeq, %b, %b : f32
      %a_wins = arith.andi %a_ahead, %b_number : i1
      %rest = arith.select %b_wins, %b_at, %lowest : index
      %at = arith.select %a_wins, %a_at, %rest : index
      tix.yield %max, %at : f32, index
    }
    tix.store %v, %o[%i] : tensor<4xindex>
  }
  return %r : tensor<4xindex>
}

// CHECK-LABEL: @keeps_costly_elements_in_one_pass(
// CHECK: tix.reduce
// CHECK-NOT: tix.reduce
// CHECK: return
func.func @keeps_costly_elements_in_one_pass(%x: tensor<4x40xf32>) -> tensor<4xindex> {
  %c4 = arith.constant 4 : index
  %c40 = arith.constant 40 : index
  %c9223372036854775807 = arith.constant 9223372036854775807 : index
  %ninf = arith.constant 0xFF800000 : f32
  %r_empty = tix.empty() : tensor<4xindex>
  %r = tix.kernel (%i < %c4) outs(%o = %r_empty : tensor<4xindex>) {
    %best, %v = tix.reduce (%k < %c40) identity(%ninf : f32, %c9223372036854775807 : index) {
      %e = tix.load %x[%i, %k] : tensor<4x40xf32>
      %t = math.exp %e : f32
      tix.yield %t, %k : f32, index
    } merge (%a, %a_at, %b, %b_at) {
      %max = arith.maximumf %a, %b : f32
      %lowest = arith.minsi %a_at, %b_at : index
      %b_ahead = arith.cmpf ugt, %b, %a : f32
      %a_number = arith.cmpf oeq, %a, %a : f32
      %b_wins = arith.andi %b_ahead, %a_number : i1
      %a_ahead = arith.cmpf ugt, %a, %b : f32
      %b_number = arith.cmpf oeq, %b, %b : f32
      %a_wins = arith.andi %a_ahead, %b_number : i1
      %rest = arith.select %b_wins, %b_at, %lowest : index
      %at = arith.select %a_wins, %a_at, %rest : index
      tix.yield %max, %at : f32, index
    }
    tix.store %v, %o[%i] : tensor<4xindex>
  }
  return %r : tensor<4xindex>
}
