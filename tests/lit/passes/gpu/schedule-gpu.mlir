// RUN: opt-tool %s --pass-pipeline=schedule-gpu | filecheck %s

// CHECK-LABEL: @copy
// CHECK: lanes [1, 2048] attributes {warps = 4
func.func @copy(%x: memref<4096x4096xbf16>, %y: memref<4096x4096xbf16>) {
  %m = arith.constant 4096 : index
  %n = arith.constant 4096 : index
  tix.kernel (%i < %m, %j < %n) {
    %v = tix.load %x[%i, %j] : memref<4096x4096xbf16>
    tix.store %v, %y[%i, %j] : memref<4096x4096xbf16>
  }
  return
}

// CHECK-LABEL: @transpose
// CHECK: lanes [64, 64]
func.func @transpose(%x: memref<4096x4096xbf16>, %y: memref<4096x4096xbf16>) {
  %m = arith.constant 4096 : index
  %n = arith.constant 4096 : index
  tix.kernel (%i < %m, %j < %n) {
    %v = tix.load %x[%j, %i] : memref<4096x4096xbf16>
    tix.store %v, %y[%i, %j] : memref<4096x4096xbf16>
  }
  return
}

// CHECK-LABEL: @already_scheduled
// CHECK: lanes [2, 2] {
func.func @already_scheduled(%x: memref<4096x4096xbf16>, %y: memref<4096x4096xbf16>) {
  %m = arith.constant 4096 : index
  %n = arith.constant 4096 : index
  tix.kernel (%i < %m, %j < %n) lanes [2, 2] {
    %v = tix.load %x[%i, %j] : memref<4096x4096xbf16>
    tix.store %v, %y[%i, %j] : memref<4096x4096xbf16>
  }
  return
}

// CHECK-LABEL: @short_rows_share_a_program
// CHECK: tix.kernel {{.*}} lanes [16]
// CHECK-NEXT: tix.reduce {{.*}} lanes [128]
func.func @short_rows_share_a_program(%x: tensor<65536x100xf32>) -> tensor<65536xf32> {
  %m = arith.constant 65536 : index
  %n = arith.constant 100 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<65536xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<65536xf32>) {
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<65536x100xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<65536xf32>
  }
  return %r : tensor<65536xf32>
}

// CHECK-LABEL: @long_rows_take_steps
// CHECK: tix.kernel {{.*}} lanes [1]
// CHECK-NEXT: tix.reduce {{.*}} lanes [4096]
func.func @long_rows_take_steps(%x: tensor<1024x131072xf32>) -> tensor<1024xf32> {
  %m = arith.constant 1024 : index
  %n = arith.constant 131072 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<1024xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<1024xf32>) {
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%i, %k] : tensor<1024x131072xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<1024xf32>
  }
  return %r : tensor<1024xf32>
}

// CHECK-LABEL: @columns
// CHECK: tix.kernel {{.*}} lanes [32]
// CHECK-NEXT: tix.reduce {{.*}} lanes [128] attributes {unroll = 8
func.func @columns(%x: tensor<65536x65536xf32>) -> tensor<65536xf32> {
  %m = arith.constant 65536 : index
  %n = arith.constant 65536 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<65536xf32>
  %r = tix.kernel (%i < %m) outs(%out = %e : tensor<65536xf32>) {
    %result = tix.reduce (%k < %n) identity(%zero : f32) {
      %v = tix.load %x[%k, %i] : tensor<65536x65536xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %c = arith.addf %a, %b : f32
      tix.yield %c : f32
    }
    tix.store %result, %out[%i] : tensor<65536xf32>
  }
  return %r : tensor<65536xf32>
}

// CHECK-LABEL: @window
// CHECK: tix.kernel (%{{.*}} < %c2097152) {{.*}} lanes [512]
// CHECK: tix.reduce {{.*}} lanes [1, 1] attributes {unroll = 9 : i64}
func.func @window(%x: tensor<512x130x130xf32>) -> tensor<512x64x64xf32> {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c64 = arith.constant 64 : index
  %c512 = arith.constant 512 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<512x64x64xf32>
  %y = tix.kernel (%c < %c512, %h < %c64, %w < %c64) outs(%out = %e : tensor<512x64x64xf32>) {
    %sum = tix.reduce (%k < %c3, %l < %c3) identity(%zero : f32) {
      %top = arith.muli %h, %c2 : index
      %left = arith.muli %w, %c2 : index
      %row = arith.addi %top, %k : index
      %column = arith.addi %left, %l : index
      %v = tix.load %x[%c, %row, %column] : tensor<512x130x130xf32>
      tix.yield %v : f32
    } merge (%a, %b) {
      %s = arith.addf %a, %b : f32
      tix.yield %s : f32
    }
    tix.store %sum, %out[%c, %h, %w] : tensor<512x64x64xf32>
  }
  return %y : tensor<512x64x64xf32>
}

// CHECK-LABEL: @odd_kernel
// CHECK: tix.kernel {{.*}} lanes [1]
// CHECK: scf.if
// CHECK-NEXT: tix.for (%{{.*}} < %c{{[0-9]+}})
// CHECK: } else {
// CHECK-NEXT: tix.for (%{{.*}} < %c{{[0-9]*[13579]}})
func.func @odd_kernel(%x: memref<80000003xbf16>, %y: memref<80000003xbf16>) {
  %n = arith.constant 80000003 : index
  tix.kernel (%i < %n) {
    %v = tix.load %x[%i] : memref<80000003xbf16>
    tix.store %v, %y[%i] : memref<80000003xbf16>
  }
  return
}

// CHECK-LABEL: @short_rows_run_as_one
// CHECK: tix.kernel (%{{[a-z_0-9]+}} < %c49000000)
func.func @short_rows_run_as_one(%x: memref<1000000x49xbf16>, %scale: memref<1000000xbf16>, %y: memref<1000000x49xbf16>) {
  %m = arith.constant 1000000 : index
  %n = arith.constant 49 : index
  tix.kernel (%i < %m, %j < %n) {
    %v = tix.load %x[%i, %j] : memref<1000000x49xbf16>
    %s = tix.load %scale[%i] : memref<1000000xbf16>
    %p = arith.mulf %v, %s : bf16
    tix.store %p, %y[%i, %j] : memref<1000000x49xbf16>
  }
  return
}
