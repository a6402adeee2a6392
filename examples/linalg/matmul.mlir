// a * b in bf16. It becomes the kernel of examples/matmul.mlir, which sums in f32.

!matrix = tensor<?x?xbf16>

func.func @matmul(%a: !matrix loc("a"), %b: !matrix loc("b")) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : bf16
  %M = tensor.dim %a, %c0 : !matrix
  %N = tensor.dim %b, %c1 : !matrix
  %empty = tensor.empty(%M, %N) : !matrix
  %zeros = linalg.fill ins(%zero : bf16) outs(%empty : !matrix) -> !matrix
  %c = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %c : !matrix
}
