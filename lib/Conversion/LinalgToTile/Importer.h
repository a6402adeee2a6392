// Follows a function op by op, and builds its graph.

#ifndef WEFT_LIB_CONVERSION_LINALGTOTILE_IMPORTER_H
#define WEFT_LIB_CONVERSION_LINALGTOTILE_IMPORTER_H

#include "Conversion/LinalgToTile/Graph.h"

#include "mlir/IR/IRMapping.h"

namespace weft::tile::from_linalg {

/// Its methods take values of the source, and give those of the program.
class Importer {
public:
  explicit Importer(Graph &graph) : graph(graph) {}

  mlir::LogicalResult importFunction(mlir::FunctionOpInterface function);
  /// All but the terminator.
  mlir::LogicalResult importBlock(mlir::Block &block);

  mlir::Value getScalar(mlir::Value value) { return scalars.lookup(value); }
  /// What a tensor is, or a memref now holds.
  Tensor *getTensor(mlir::Value value) { return *cells.at(value); }
  bool isSameMemory(mlir::Value a, mlir::Value b) {
    return cells.at(a) == cells.at(b);
  }
  /// The result of a `tensor.dim` or `memref.dim`.
  mlir::FailureOr<mlir::Value> getExtent(mlir::Operation *dim);

  /// Defines `value`, and requires the extents that its type states.
  mlir::LogicalResult setTensor(mlir::Value value, Tensor *tensor);
  /// Writes to `init` if it is a memref, and otherwise defines the result.
  mlir::LogicalResult setOutput(mlir::Operation *op, unsigned number,
                                mlir::Value init, Tensor *tensor);

  mlir::LogicalResult requireSameShape(mlir::Operation *op, Tensor *a,
                                       Tensor *b);
  /// Of the first and the last iteration, as upstream's verifier does.
  mlir::LogicalResult requireInside(mlir::Operation *op,
                                    llvm::ArrayRef<mlir::Value> loops,
                                    mlir::AffineExpr subscript,
                                    mlir::Value extent);

  Graph &graph;

private:
  mlir::LogicalResult importOp(mlir::Operation *op);
  mlir::LogicalResult importCall(mlir::CallOpInterface call);
  mlir::LogicalResult importConstant(mlir::arith::ConstantOp constant);
  mlir::LogicalResult importPointwise(mlir::Operation *op);
  mlir::LogicalResult importSlice(mlir::Operation *op);
  mlir::LogicalResult importReshape(mlir::Operation *op);
  /// With no `scalar`, any value will do.
  mlir::LogicalResult setUniform(mlir::Value value,
                                 mlir::ValueRange dynamicExtents,
                                 mlir::Value scalar = {});
  mlir::LogicalResult setAlias(mlir::Value value, mlir::Value source);
  mlir::Value getIndex(mlir::OpFoldResult number);

  mlir::IRMapping scalars;
  /// Memrefs that are the same memory share a cell.
  llvm::DenseMap<mlir::Value, Tensor **> cells;
  std::deque<Tensor *> contents;
  llvm::SmallVector<mlir::Operation *> callers;
};

/// Gives nothing for an op of another kind.
std::optional<mlir::LogicalResult> importLinalgOp(mlir::Operation *op,
                                                  Importer &importer);

bool isScalarArithmetic(mlir::Operation *op);

/// The op's name, in quotes.
std::string quote(mlir::Operation *op);

/// Starts an error that the reason is to follow.
mlir::InFlightDiagnostic refuse(mlir::Operation *op);

} // namespace weft::tile::from_linalg

#endif // WEFT_LIB_CONVERSION_LINALGTOTILE_IMPORTER_H
