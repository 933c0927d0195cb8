// RUN: opt-tool %s --pass-pipeline=group-argmax | filecheck %s

// CHECK-LABEL: @long_row
// CHECK: %{{.*}}, %[[BEST:.*]] = tix.reduce (%{{.*}} < %c8000) identity(%lowest : i32, %{{.*}} : i32)
// CHECK-NEXT: tix.reduce (%{{.*}} < %c4)
// CHECK: arith.index_cast %[[BEST]]
// CHECK: %top, %where = tix.reduce (%{{.*}} < %c4)
func.func @long_row(%x: tensor<8x32000xi32>) -> tensor<8xindex> {
  %m = arith.constant 8 : index
  %n = arith.constant 32000 : index
  %lowest = arith.constant -2147483648 : i32
  %none = arith.constant 9223372036854775807 : index
  %e = tix.empty() : tensor<8xindex>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xindex>) {
    %top, %where = tix.reduce (%k < %n) identity(%lowest : i32, %none : index) {
      %v = tix.load %x[%i, %k] : tensor<8x32000xi32>
      tix.yield %v, %k : i32, index
    } merge (%a, %p, %b, %q) {
      %c = arith.maxsi %a, %b : i32
      %first = arith.minsi %p, %q : index
      %b_wins = arith.cmpi sgt, %b, %a : i32
      %other = arith.select %b_wins, %q, %first : index
      %a_wins = arith.cmpi sgt, %a, %b : i32
      %s = arith.select %a_wins, %p, %other : index
      tix.yield %c, %s : i32, index
    }
    tix.store %where, %out[%i] : tensor<8xindex>
  }
  return %r : tensor<8xindex>
}

// CHECK-LABEL: @short_row
// CHECK: %top, %where = tix.reduce (%k < %n)
// CHECK-NOT: tix.reduce
func.func @short_row(%x: tensor<8x1000xi32>) -> tensor<8xindex> {
  %m = arith.constant 8 : index
  %n = arith.constant 1000 : index
  %lowest = arith.constant -2147483648 : i32
  %none = arith.constant 9223372036854775807 : index
  %e = tix.empty() : tensor<8xindex>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<8xindex>) {
    %top, %where = tix.reduce (%k < %n) identity(%lowest : i32, %none : index) {
      %v = tix.load %x[%i, %k] : tensor<8x1000xi32>
      tix.yield %v, %k : i32, index
    } merge (%a, %p, %b, %q) {
      %c = arith.maxsi %a, %b : i32
      %first = arith.minsi %p, %q : index
      %b_wins = arith.cmpi sgt, %b, %a : i32
      %other = arith.select %b_wins, %q, %first : index
      %a_wins = arith.cmpi sgt, %a, %b : i32
      %s = arith.select %a_wins, %p, %other : index
      tix.yield %c, %s : i32, index
    }
    tix.store %where, %out[%i] : tensor<8xindex>
  }
  return %r : tensor<8xindex>
}
