// A function as tensors that never change, and the loop nests between them. A
// memref is the series of tensors that it holds.

#ifndef WEFT_LIB_CONVERSION_LINALGTOTILE_GRAPH_H
#define WEFT_LIB_CONVERSION_LINALGTOTILE_GRAPH_H

#include "weft/Dialect/Tile/IR/ProgramOps.h"

#include "llvm/ADT/MapVector.h"

#include <deque>
#include <map>

namespace weft::tile::from_linalg {

/// A subscript for each dimension of a tensor, or a value for each loop of a
/// node. Symbols are `Graph::symbols`.
using Index = llvm::SmallVector<mlir::AffineExpr>;

struct Node;

/// Its `Value`s are in the program's body.
struct Tensor {
  mlir::Location loc;
  mlir::Type element;
  llvm::SmallVector<mlir::Value> extents;
  /// At most one of these three says what it holds; an argument has none.
  mlir::Value uniform;
  Node *producer = nullptr;
  Tensor *reshaped = nullptr;
  /// Where it is kept, once that is known.
  mlir::Value memory;
};

/// A nest of loops around scalar ops. Its `ops` and their values are those of
/// the source.
struct Node {
  enum class Kind : uint8_t {
    Pointwise,
    /// Each output has a combiner, so its terms may be taken in any order.
    Reduction,
    /// A reduction that is a matrix product along `m`, `n` and `k`.
    Contraction,
    /// Any other body that carries values from one iteration to the next.
    Recurrence,
  };
  struct Input {
    Tensor *tensor;
    Index index;
    mlir::Value argument;
  };
  struct Output {
    Tensor *tensor;
    /// Each subscript is a loop of its own, or 0.
    Index index;
    mlir::Value yielded;
    /// The argument of the input that a reduction starts from.
    mlir::Value accumulator;
    /// Gives `yielded` from the accumulator and `term`.
    mlir::Operation *combiner = nullptr;
    mlir::Value term;
    /// Gives `term`, if this is a sum of products.
    mlir::Operation *product = nullptr;
  };

  /// Each loop's value where `output` is at `index`; reduced ones are 0.
  Index getLoopsAt(const Output &output, const Index &index) const;
  unsigned getOutputNumber(const Tensor *tensor) const;

  mlir::Location loc;
  Kind kind = Kind::Pointwise;
  llvm::SmallVector<mlir::Value> loops;
  /// The loops that no output depends on, the outermost first.
  llvm::SmallVector<unsigned> reduced;
  unsigned m = 0, n = 0, k = 0;
  llvm::SmallVector<Input> inputs;
  llvm::SmallVector<Output, 1> outputs;
  llvm::SmallVector<mlir::Operation *> ops;
  /// The other values that the ops read: scalars of the program, loop counters,
  /// and the sources of `tensor.extract`.
  llvm::MapVector<mlir::Value, mlir::Value> scalars;
  llvm::MapVector<mlir::Value, unsigned> counters;
  llvm::MapVector<mlir::Value, Tensor *> tables;
};

/// `index` with `loops` in place of its dimensions.
Index compose(const Index &index, const Index &loops);

/// N, if `subscript` is `dim floordiv N` or `dim mod N`.
std::optional<int64_t> getGroupSize(mlir::AffineExpr subscript, unsigned dim);

/// What an array holds for a tensor of `element`: a byte for an `i1`, and an
/// `i64` for an `index`.
mlir::Type getStorageType(mlir::Type element);

class Graph {
public:
  explicit Graph(ProgramOp program);

  mlir::Value getConstant(int64_t number);
  /// The one value that stands for all extents required to equal this.
  mlir::Value getCanonical(mlir::Value extent);
  std::optional<int64_t> getStatic(mlir::Value extent);
  bool isUnit(mlir::Value extent) { return getStatic(extent) == 1; }

  /// Has the host check each call, or reports that no call could pass.
  mlir::LogicalResult require(mlir::Value condition, mlir::Location loc,
                              const llvm::Twine &message);
  mlir::LogicalResult requireEqual(mlir::Value a, mlir::Value b,
                                   mlir::Location loc,
                                   const llvm::Twine &message);

  Tensor *addTensor(mlir::Location loc, mlir::Type element,
                    llvm::ArrayRef<mlir::Value> extents);
  /// The tensor whose element at (d0, d1, ...) is that of `source` at `index`.
  Tensor *addView(mlir::Location loc, Tensor *source,
                  llvm::ArrayRef<mlir::Value> extents, const Index &index);
  /// (d0, d1, ...).
  Index getIdentity(size_t rank);

  struct Result {
    Tensor *tensor;
    /// Null if a temporary will do.
    mlir::BlockArgument destination;
  };

  ProgramOp program;
  /// Appends to the program.
  mlir::OpBuilder builder;
  /// Producers come first.
  std::deque<Node> nodes;
  llvm::SmallVector<Result> results;
  llvm::SmallVector<mlir::Value> symbols;
  /// Holds the ops of nodes that have none of their own in the source.
  mlir::OwningOpRef<mlir::ModuleOp> decompositions;

private:
  std::deque<Tensor> tensors;
  std::map<int64_t, mlir::Value> constants;
  llvm::DenseMap<mlir::Value, mlir::Value> equalTo;
};

/// Appends to `module` a program with the arguments and results of a
/// `func.func`, and no ops.
mlir::FailureOr<ProgramOp> declareProgram(mlir::Operation *function,
                                          mlir::ModuleOp module);

/// A copy of `module` with fewer reshapes between products and their epilogues,
/// or null if it has none.
mlir::OwningOpRef<mlir::ModuleOp> sinkReshapes(mlir::ModuleOp module);

/// Sets the nodes and results of `graph` to those of `function`, and adds its
/// requirements. Reports the first op that doesn't convert.
mlir::LogicalResult importFunction(mlir::Operation *function, Graph &graph);

/// Sets the kind and the combiners of a node that has reduced loops.
void classifyReduction(Node &node, Graph &graph);

} // namespace weft::tile::from_linalg

#endif // WEFT_LIB_CONVERSION_LINALGTOTILE_GRAPH_H
