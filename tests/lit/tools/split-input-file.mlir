// An error in one part does not stop the others, and lines count from the top of the file.
// RUN: not opt-tool %s --split-input-file 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=ERROR < %t

// CHECK: @first
func.func private @first()

// -----

// ERROR: split-input-file.mlir:12:10: error: use of undefined value %missing
func.func @second() -> f32 {
  return %missing : f32
}

// -----

// CHECK: @third
func.func private @third()
