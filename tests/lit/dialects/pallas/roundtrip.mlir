// RUN: %roundtrip | filecheck %s

// CHECK-LABEL: func @views
// CHECK: pallas.view %x[%c2, %c0 + %n by %c8 + %c8 by %c1]
// CHECK: pallas.view %x[%c0 + %c8 by %c2]
// CHECK: pallas.ref read blocks %split[1 by 0, B0 by 1] order [0, -1, 1]
// CHECK: pallas.ref update masked %flat[B1]
// CHECK: pallas.ref write elements %x[all, all]
func.func @views(%x: memref<4x?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %split = pallas.view %x[%c2, %c0 + %n by %c8 + %c8 by %c1]
  %flat = pallas.view %x[%c0 + %c8 by %c2]
  %a = pallas.ref read blocks %split[1 by 0, B0 by 1] order [0, -1, 1]
  %b = pallas.ref update masked %flat[B1]
  %c = pallas.ref write elements %x[all, all]
  return
}
