// RUN: opt-tool %s --linalg-to-tix --bufferize --fuse --verify-diagnostics -o /dev/null
// RUN: opt-tool %s --linalg-to-tix --tix-to-vec --dump-pass-pipeline -o /dev/null 2>&1 | filecheck %s

// CHECK: builtin.module(inline{layers=false},linalg-to-tix,widen,decompose,bufferize,schedule-cpu{target=avx512},tix-to-vec)
// CHECK-NOT: does nothing
// expected-remark@+1 {{pass 'fuse' does nothing here}}
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
