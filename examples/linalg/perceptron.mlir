// softmax(gelu(x * w1 + b1) * w2 + b2), for any sizes.
//
// It becomes three kernels: each product with what follows it, and the softmax.

!matrix = tensor<?x?xf32>
!vector = tensor<?xf32>
#each = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func private @layer(%x: !matrix, %w: !matrix, %b: !vector) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !matrix
  %columns = tensor.dim %w, %c1 : !matrix
  %empty = tensor.empty(%rows, %columns) : !matrix
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !matrix) -> !matrix
  %sums = linalg.matmul ins(%x, %w : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %y = linalg.generic {indexing_maps = [#each, #column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %b : !matrix, !vector) outs(%empty : !matrix) {
  ^bb0(%sum: f32, %bias: f32, %unused: f32):
    %biased = arith.addf %sum, %bias : f32
    linalg.yield %biased : f32
  } -> !matrix
  return %y : !matrix
}

func.func @perceptron(%x: !matrix loc("x"), %w1: !matrix loc("w1"), %b1: !vector loc("b1"),
                      %w2: !matrix loc("w2"), %b2: !vector loc("b2")) -> !matrix {
  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %root_half = arith.constant 0.707106781 : f32
  %first = call @layer(%x, %w1, %b1) : (!matrix, !matrix, !vector) -> !matrix
  %hidden = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%first : !matrix) outs(%first : !matrix) {
  ^bb0(%h: f32, %unused: f32):
    %scaled = arith.mulf %h, %root_half : f32
    %erf = math.erf %scaled : f32
    %twice = arith.addf %erf, %one : f32
    %weight = arith.mulf %twice, %half : f32
    %gelu = arith.mulf %h, %weight : f32
    linalg.yield %gelu : f32
  } -> !matrix
  %logits = call @layer(%hidden, %w2, %b2) : (!matrix, !matrix, !vector) -> !matrix
  %y = linalg.softmax dimension(1) ins(%logits : !matrix) outs(%logits : !matrix) -> !matrix
  return %y : !matrix
}
