// RUN: opt-tool %s --tix-to-tile | filecheck %s

// CHECK-LABEL: @loads_end_before_the_store
// CHECK: tile.load %[[X:[a-z0-9_]+]]
// CHECK: tile.barrier %[[X]]
// CHECK-NEXT: tile.store
func.func @loads_end_before_the_store(%x: tensor<40xf32> {tix.donated = 0}) -> tensor<40xf32> {
  %c40 = arith.constant 40 : index
  %e = tix.empty() : tensor<40xf32>
  %r = tix.kernel (%i < %c40) outs(%o = %e : tensor<40xf32>) {
    %v = tix.load %x[%i] : tensor<40xf32>
    %n = arith.negf %v : f32
    tix.store %n, %o[%i] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @a_scatter_that_never_collides_is_one_store
// CHECK: tile.kernel
// CHECK-NOT: {{tile.kernel|tile.barrier|atomic}}
// CHECK: return
func.func @a_scatter_that_never_collides_is_one_store(%x: tensor<40xf32> {tix.donated = 0}, %y: tensor<8xf32>)
    -> tensor<40xf32> {
  %c8 = arith.constant 8 : index
  %r = tix.kernel (%i < %c8) outs(%o = %x : tensor<40xf32>) {
    %v = tix.load %y[%i] : tensor<8xf32>
    %j = arith.addi %i, %c8 : index
    tix.scatter %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}

// CHECK-LABEL: @a_scatter_that_collides_elects_winners
// CHECK: tile.store {{.*}}maxsi
func.func @a_scatter_that_collides_elects_winners(%x: tensor<40xf32> {tix.donated = 0}, %y: tensor<8xf32>)
    -> tensor<40xf32> {
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %r = tix.kernel (%i < %c8) outs(%o = %x : tensor<40xf32>) {
    %v = tix.load %y[%i] : tensor<8xf32>
    %j = arith.divsi %i, %c2 : index
    tix.scatter %v, %o[%j] : tensor<40xf32>
  }
  return %r : tensor<40xf32>
}
