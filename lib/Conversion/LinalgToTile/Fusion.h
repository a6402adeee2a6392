// Divides a graph into kernels.

#ifndef WEFT_LIB_CONVERSION_LINALGTOTILE_FUSION_H
#define WEFT_LIB_CONVERSION_LINALGTOTILE_FUSION_H

#include "Conversion/LinalgToTile/Graph.h"
#include "Conversion/LinalgToTile/Tiles.h"
#include "Target/Target.h"

namespace weft::tile::from_linalg {

/// A kernel stores the outputs of one node. It computes whatever they need that
/// it doesn't read. The dimensions of its indices are its axes.
struct KernelPlan {
  struct Access {
    Tensor *tensor;
    /// Nothing if it depends on data.
    std::optional<Index> index;
  };

  Node *root;
  Index rootLoops;
  llvm::SmallVector<Axis> axes;
  llvm::SmallVector<Access> reads;
  llvm::SmallVector<Access> writes;
  /// The loops of each node that reduces, which it computes only once.
  llvm::MapVector<Node *, Index> reductions;
  Node *contraction = nullptr;
  /// An operand of the contraction is more than a load.
  bool computesFactors = false;
};

/// The kernels that store `graph.results`, in the order in which they run.
std::vector<KernelPlan> planKernels(Graph &graph);

/// As `planKernels`, and gives a `memory` to each tensor that is read or
/// written.
std::vector<KernelPlan> planKernelsAndMemory(Graph &graph);

/// Sets each axis's tile and rank.
void chooseTiles(KernelPlan &plan, Graph &graph, const Target &target);

/// Inserts the kernel before the program, and gives the operands of its launch.
/// Every tensor that it reads or writes must have its `memory`.
std::pair<KernelOp, llvm::SmallVector<mlir::Value>>
emitKernel(const KernelPlan &plan, Graph &graph);

} // namespace weft::tile::from_linalg

#endif // WEFT_LIB_CONVERSION_LINALGTOTILE_FUSION_H
