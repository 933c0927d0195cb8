// RUN: opt-tool %s --load-plugin %S/../../../../examples/extension/tilewright_toy/dialect.py \
// RUN:   --expand-custom-ops=target=avx2 --check-each-pass | filecheck %s

// CHECK-LABEL: @has_no_text_for_f64
// CHECK: math.absf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: arith.divf
func.func @has_no_text_for_f64(%x: tensor<f64>) -> tensor<f64> {
  %e = tix.empty() : tensor<f64>
  %y = tix.kernel () outs(%out = %e : tensor<f64>) {
    %a = tix.load %x[] : tensor<f64>
    %b = toy.softsign %a : (f64) -> f64
    tix.store %b, %out[] : tensor<f64>
  }
  func.return %y : tensor<f64>
}

// CHECK-LABEL: @keeps_an_op_with_text
// CHECK: toy.softsign
func.func @keeps_an_op_with_text(%x: tensor<f32>) -> tensor<f32> {
  %e = tix.empty() : tensor<f32>
  %y = tix.kernel () outs(%out = %e : tensor<f32>) {
    %a = tix.load %x[] : tensor<f32>
    %b = toy.softsign %a : (f32) -> f32
    tix.store %b, %out[] : tensor<f32>
  }
  func.return %y : tensor<f32>
}
