// Mixture-of-experts routing, with dynamic sizes. Each token goes to a few experts: `row_map[token, choice]`
// is its row in the experts' buffer, or -1 if it was dropped. No row may appear twice, so the kernels store
// where they would otherwise scatter, and run in parallel over tokens.
//
//   permute = tilewright.compile(Path("examples/moe_routing.mlir"), entry="permute")

// rows[row_map[t, c]] = tokens[t]. Rows that no token takes keep what `unused` holds.
func.func @permute(%tokens: tensor<?x?xf32>, %row_map: tensor<?x?xi32>, %unused: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %dropped = arith.constant -1 : i32
  %count = tix.dim %row_map[0] : tensor<?x?xi32>
  %choices = tix.dim %row_map[1] : tensor<?x?xi32>
  %capacity = tix.dim %unused[0] : tensor<?x?xf32>
  %width = tix.dim %unused[1] : tensor<?x?xf32>
  func.call @require_shape(%tokens, %count, %width) : (tensor<?x?xf32>, index, index) -> ()

  %rows = tix.kernel (%t < %count, %c < %choices, %j < %width) outs(%out = %unused : tensor<?x?xf32>) {
    %id = tix.load %row_map[%t, %c] : tensor<?x?xi32>
    %kept = arith.cmpi ne, %id, %dropped : i32
    scf.if %kept {
      %position = arith.index_cast %id : i32 to index
      %row = tix.check %position < %capacity, "row out of range"
      %value = tix.load %tokens[%t, %j] : tensor<?x?xf32>
      tix.store %value, %out[%row, %j] : tensor<?x?xf32>
    }
  }
  return %rows : tensor<?x?xf32>
}

// tokens[t] = the sum over c of probs[t, c] * rows[row_map[t, c]].
func.func @unpermute(%rows: tensor<?x?xf32>, %row_map: tensor<?x?xi32>, %probs: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %dropped = arith.constant -1 : i32
  %zero = arith.constant 0.0 : f32
  %count = tix.dim %row_map[0] : tensor<?x?xi32>
  %choices = tix.dim %row_map[1] : tensor<?x?xi32>
  %capacity = tix.dim %rows[0] : tensor<?x?xf32>
  %width = tix.dim %rows[1] : tensor<?x?xf32>
  func.call @require_shape(%probs, %count, %choices) : (tensor<?x?xf32>, index, index) -> ()

  %empty = tix.empty(%count, %width) : tensor<?x?xf32>
  %tokens = tix.kernel (%t < %count, %j < %width) outs(%out = %empty : tensor<?x?xf32>) {
    %merged = tix.reduce (%c < %choices) identity(%zero : f32) {
      %id = tix.load %row_map[%t, %c] : tensor<?x?xi32>
      %kept = arith.cmpi ne, %id, %dropped : i32
      %term = scf.if %kept -> f32 {
        %position = arith.index_cast %id : i32 to index
        %row = tix.check %position < %capacity, "row out of range"
        %value = tix.load %rows[%row, %j] : tensor<?x?xf32>
        %prob = tix.load %probs[%t, %c] : tensor<?x?xf32>
        %weighted = arith.mulf %prob, %value : f32
        scf.yield %weighted : f32
      } else {
        scf.yield %zero : f32
      }
      tix.yield %term : f32
    } merge (%a, %b) {
      %sum = arith.addf %a, %b : f32
      tix.yield %sum : f32
    }
    tix.store %merged, %out[%t, %j] : tensor<?x?xf32>
  }
  return %tokens : tensor<?x?xf32>
}

// The gradients of the rows and of the probabilities, from one pass over the gradient of the tokens.
func.func @unpermute_backward(
    %grad: tensor<?x?xf32>, %rows: tensor<?x?xf32>, %row_map: tensor<?x?xi32>, %probs: tensor<?x?xf32>)
    -> (tensor<?x?xf32>, tensor<?x?xf32>) {
  %dropped = arith.constant -1 : i32
  %zero = arith.constant 0.0 : f32
  %count = tix.dim %row_map[0] : tensor<?x?xi32>
  %choices = tix.dim %row_map[1] : tensor<?x?xi32>
  %capacity = tix.dim %rows[0] : tensor<?x?xf32>
  %width = tix.dim %rows[1] : tensor<?x?xf32>
  func.call @require_shape(%grad, %count, %width) : (tensor<?x?xf32>, index, index) -> ()
  func.call @require_shape(%probs, %count, %choices) : (tensor<?x?xf32>, index, index) -> ()

  %zeros = tensor.splat %zero[%capacity, %width] : tensor<?x?xf32>
  %empty = tix.empty(%count, %choices) : tensor<?x?xf32>
  %grad_rows, %grad_probs = tix.kernel (%t < %count, %c < %choices)
      outs(%out_rows = %zeros : tensor<?x?xf32>, %out_probs = %empty : tensor<?x?xf32>) {
    %id = tix.load %row_map[%t, %c] : tensor<?x?xi32>
    %kept = arith.cmpi ne, %id, %dropped : i32
    %prob = tix.load %probs[%t, %c] : tensor<?x?xf32>
    %dot = tix.reduce (%j < %width) identity(%zero : f32) {
      %term = scf.if %kept -> f32 {
        %position = arith.index_cast %id : i32 to index
        %row = tix.check %position < %capacity, "row out of range"
        %incoming = tix.load %grad[%t, %j] : tensor<?x?xf32>
        %weighted = arith.mulf %prob, %incoming : f32
        tix.store %weighted, %out_rows[%row, %j] : tensor<?x?xf32>
        %value = tix.load %rows[%row, %j] : tensor<?x?xf32>
        %product = arith.mulf %incoming, %value : f32
        scf.yield %product : f32
      } else {
        scf.yield %zero : f32
      }
      tix.yield %term : f32
    } merge (%a, %b) {
      %sum = arith.addf %a, %b : f32
      tix.yield %sum : f32
    }
    tix.store %dot, %out_probs[%t, %c] : tensor<?x?xf32>
  }
  return %grad_rows, %grad_probs : tensor<?x?xf32>, tensor<?x?xf32>
}

func.func private @require_shape(%x: tensor<?x?xf32>, %height: index, %width: index) {
  %rows = tix.dim %x[0] : tensor<?x?xf32>
  %columns = tix.dim %x[1] : tensor<?x?xf32>
  %same_rows = arith.cmpi eq, %rows, %height : index
  %same_columns = arith.cmpi eq, %columns, %width : index
  cf.assert %same_rows, "the arguments differ in their number of tokens"
  cf.assert %same_columns, "the arguments differ in their last size"
  return
}
