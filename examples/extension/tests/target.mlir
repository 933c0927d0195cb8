// RUN: opt-tool %s --lower=target=python --emit=python | filecheck %s --check-prefix=SOURCE
// SOURCE: in np.ndindex
// SOURCE: np.maximum

// RUN: opt-tool %s --lower=target=python --check-each-pass -o %t.mlir 2>&1 | filecheck %s --check-prefix=CHECKED
// CHECKED: the emitted python gave the same results

// RUN: tilewright run %s --target interpreter | cut -c1-5 > %t.expected
// RUN: tilewright run %s --target python | cut -c1-5 | diff - %t.expected

// RUN: tilewright export %s --target python -o %t.py
// RUN: filecheck %s --check-prefix=SOURCE < %t.py

// A fault that is planted in the lowering is blamed on its pass.
// RUN: not opt-tool %s --load-plugin %S/planted_fault.py --lower=target=python --check-each-pass 2>&1 \
// RUN:   | filecheck %s --check-prefix=FAULT
// FAULT: error: pass 'lower-toy' changed the results of 'main'

func.func @main(%a: tensor<3x5xf32>, %b: tensor<3x5xf32>) -> tensor<3xf32> {
  %above = toy.excess %a, %b : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  %soft = toy.softsign %above : (tensor<3x5xf32>) -> tensor<3x5xf32>
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %sums = linalg.reduce { arith.addf } ins(%soft : tensor<3x5xf32>) outs(%zeros : tensor<3xf32>) dimensions = [1]
  func.return %sums : tensor<3xf32>
}
