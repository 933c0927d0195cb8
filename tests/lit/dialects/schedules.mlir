// RUN: opt-tool %s | filecheck %s
// RUN: opt-tool %s --mlir-print-op-generic | opt-tool | filecheck %s
// RUN: opt-tool %s --mlir-print-op-generic | filecheck %s --check-prefix=GENERIC

// CHECK: tix.kernel ({{.*}}) lanes [4] attributes {warps = 8 : i64, group = 2 : i64, note = "kept"} {
// CHECK-NEXT: tix.for ({{.*}}) attributes {unroll = 4 : i64, stages = 3 : i64, peeled} {
// CHECK: tile.kernel {{.*}} attributes {group = 8 : i64, narrow} {
// CHECK: tile.apply exp(%{{.*}}) {approximate} :
// GENERIC: "tix.kernel"({{.*}}) <{{.*}}warps = 8 : i64, group = 2 : i64}> ({
// GENERIC: "tix.for"({{.*}}) <{unroll = 4 : i64, stages = 3 : i64, peeled}> ({
// GENERIC: }) {note = "kept"} :
// GENERIC: "tile.kernel"({{.*}}) <{{.*}}group = 8 : i64, narrow}> ({
// GENERIC: "tile.apply"({{.*}}) <{function = "exp", approximate}> :
func.func @custom(%n: index, %x: f32) {
  tix.kernel (%i < %n) lanes [4] attributes {warps = 8, note = "kept", group = 2} {
    tix.for (%j < %n) attributes {unroll = 4, stages = 3, peeled} {}
  }
  tile.kernel (%p < %n, %q < %n) configs [(B0 = 8, warps = 4)] attributes {group = 8, narrow} {
    %b = tile.broadcast %x : !tile.block<B0 x f32>
    %e = tile.apply exp(%b) {approximate} : !tile.block<B0 x f32>
  }
  return
}

// The generic form of IR 0.1 has them among the attributes.
// CHECK: tix.kernel ({{.*}}) attributes {warps = 2 : i64} {
// CHECK-NEXT: tix.for ({{.*}}) attributes {unroll = 4 : i64} {
// GENERIC: "tix.kernel"({{.*}}) <{{.*}}warps = 2 : i64}> ({
// GENERIC: "tix.for"({{.*}}) <{unroll = 4 : i64}> ({
func.func @generic(%n: index) {
  "tix.kernel"(%n) <{operandSegmentSizes = array<i32: 1, 0>}> ({
  ^bb0(%i: index):
    "tix.for"(%n) ({
    ^bb1(%j: index):
    }) {unroll = 4 : i64} : (index) -> ()
  }) {warps = 2 : i64} : (index) -> ()
  return
}
