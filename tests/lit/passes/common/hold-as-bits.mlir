// RUN: opt-tool %s --hold-as-bits | filecheck %s

// CHECK-LABEL: @unsigned
// CHECK-SAME: tensor<8xi8> {tix.element = ui8}) -> (tensor<4xi8> {tix.element = ui8})
func.func @unsigned(%x: tensor<8xui8>) -> tensor<4xui8> {
  %odd = tensor.extract_slice %x[1] [4] [2] : tensor<8xui8> to tensor<4xui8>
  func.return %odd : tensor<4xui8>
}

// CHECK-LABEL: @eight_bit_floats
// CHECK-SAME: tensor<8xi8> {tix.element = f8E5M2}) -> (tensor<8xi8> {tix.element = f8E4M3FN})
// CHECK-NOT: f8E
func.func @eight_bit_floats(%x: tensor<8xf8E5M2>) -> tensor<8xf8E4M3FN> {
  %wide = arith.extf %x : tensor<8xf8E5M2> to tensor<8xf32>
  %narrow = arith.truncf %wide : tensor<8xf32> to tensor<8xf8E4M3FN>
  func.return %narrow : tensor<8xf8E4M3FN>
}

// CHECK-LABEL: @keeps_signless
// CHECK-SAME: (%x: tensor<8xi8>) -> tensor<8xi32>
func.func @keeps_signless(%x: tensor<8xi8>) -> tensor<8xi32> {
  %wide = arith.extui %x : tensor<8xi8> to tensor<8xi32>
  func.return %wide : tensor<8xi32>
}
