// RUN: opt-tool %s --cse --symbol-dce --mlir-print-ir-before-all -o %t 2>&1 | filecheck %s --check-prefix=BEFORE
// BEFORE: IR Dump Before cse
// BEFORE: IR Dump Before symbol-dce

// RUN: opt-tool %s --cse --symbol-dce --mlir-print-ir-before=symbol-dce --mlir-print-ir-after=cse -o %t 2>&1 | grep Dump | filecheck %s --check-prefix=NAMED
// NAMED-NOT: Before cse
// NAMED: IR Dump After cse
// NAMED-NEXT: IR Dump Before symbol-dce
// NAMED-NOT: Dump

// RUN: opt-tool %s --cse --symbol-dce --mlir-print-ir-after-change -o %t 2>&1 | filecheck %s --check-prefix=CHANGE
// CHANGE: IR Dump After cse
// CHANGE-NOT: Dump

// RUN: sed 's/arith.negf %x : tensor<4xf32>/"other.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>/' %s > %t.mlir
// RUN: not opt-tool %t.mlir
// RUN: opt-tool %t.mlir --allow-unregistered-dialect --cse | filecheck %s --check-prefix=UNKNOWN
// UNKNOWN-COUNT-2: "other.op"

// RUN: not opt-tool %t.mlir --allow-unregistered-dialect --cse --linalg-to-tix --mlir-print-ir-after-failure 2>&1 | filecheck %s --check-prefix=FAILURE
// FAILURE-NOT: After cse
// FAILURE: IR Dump After linalg-to-tix Failed
// FAILURE: error: {{.*}}other.op

// RUN: opt-tool %s --mlir-elide-elementsattrs-if-larger=3 | filecheck %s --check-prefix=ELIDED
// ELIDED: dense_resource<__elided__> : tensor<4xf32>
// RUN: opt-tool %s --mlir-elide-elementsattrs-if-larger=4 | filecheck %s --check-prefix=WHOLE
// WHOLE: dense<[

// RUN: opt-tool %s --lower=target=avx2 --emit=cpp | filecheck %s --check-prefix=CPP
// RUN: opt-tool %s --lower=target=cuda --emit=triton | filecheck %s --check-prefix=TRITON
// CPP: // printing.mlir:{{[0-9]+}}
// CPP: // model.py:7
// CPP-NOT: // printing.mlir
// CPP: _mul_ps
// TRITON: tl.load({{.*}} # model.py:7

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %weights = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %a = arith.negf %x : tensor<4xf32>
  %b = arith.negf %x : tensor<4xf32>
  %sum = arith.addf %a, %b : tensor<4xf32>
  %y = arith.mulf %sum, %weights : tensor<4xf32> loc("model.py":7:1)
  func.return %y : tensor<4xf32>
}
