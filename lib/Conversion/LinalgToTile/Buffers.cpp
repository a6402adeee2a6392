// Decides which array holds each tensor that passes between kernels.

#include "Conversion/LinalgToTile/Fusion.h"

using namespace mlir;

namespace weft::tile::from_linalg {

static std::pair<MemRefType, SmallVector<Value>>
getDenseType(Graph &graph, const Tensor &tensor, Type element) {
  SmallVector<int64_t> shape;
  SmallVector<Value> dynamic;
  for (Value extent : tensor.extents) {
    shape.push_back(graph.getStatic(extent).value_or(ShapedType::kDynamic));
    if (ShapedType::isDynamic(shape.back()))
      dynamic.push_back(graph.getCanonical(extent));
  }
  return {MemRefType::get(shape, element), dynamic};
}

/// `memory` in the shape of `tensor`. The caller must then pass it row-major.
static Value reshape(Graph &graph, Value memory, const Tensor &tensor) {
  auto source = cast<MemRefType>(memory.getType());
  memory.setType(MemRefType::get(source.getShape(), source.getElementType()));
  auto [type, extents] = getDenseType(graph, tensor, source.getElementType());
  return AliasOp::create(graph.builder, tensor.loc, type, memory, extents);
}

static void allocate(Graph &graph, Tensor &tensor) {
  if (tensor.memory)
    return;
  if (tensor.reshaped) {
    allocate(graph, *tensor.reshaped);
    tensor.memory = reshape(graph, tensor.reshaped->memory, tensor);
    return;
  }
  Type element = getStorageType(tensor.element);
  if (element.isInteger(4))
    element = graph.builder.getI8Type();
  auto [type, extents] = getDenseType(graph, tensor, element);
  tensor.memory = TemporaryOp::create(graph.builder, tensor.loc, type, extents);
}

/// Has a last kernel copy the result to its destination.
static void addCopy(Graph &graph, Graph::Result &result) {
  Tensor *source = result.tensor;
  result.tensor = graph.addView(source->loc, source, source->extents,
                                graph.getIdentity(source->extents.size()));
  result.tensor->memory = result.destination;
}

/// Whether writing the result straight to its destination would lose elements
/// that are still to be read. A kernel may read each just before it writes it.
static bool overwritesInput(const Graph::Result &result,
                            ArrayRef<KernelPlan> kernels) {
  const KernelPlan::Access *write = nullptr;
  for (const KernelPlan &kernel : kernels) {
    bool isLater = write != nullptr;
    for (const KernelPlan::Access &access : kernel.writes)
      if (access.tensor == result.tensor)
        write = &access;
    for (const KernelPlan::Access &read : kernel.reads)
      if (write && read.tensor->memory == result.destination &&
          read.tensor != result.tensor &&
          (isLater || read.index != write->index))
        return true;
  }
  return false;
}

std::vector<KernelPlan> planKernelsAndMemory(Graph &graph) {
  for (Graph::Result &result : graph.results) {
    Tensor *tensor = result.tensor;
    Tensor *computed = tensor->reshaped ? tensor->reshaped : tensor;
    if (!computed->producer || computed->memory) {
      addCopy(graph, result);
      continue;
    }
    tensor->memory = result.destination;
    if (computed != tensor)
      computed->memory = reshape(graph, result.destination, *computed);
  }

  std::vector<KernelPlan> kernels = planKernels(graph);
  for (;;) {
    auto *clash =
        llvm::find_if(graph.results, [&](const Graph::Result &result) {
          return result.destination && overwritesInput(result, kernels);
        });
    if (clash == graph.results.end())
      break;
    // It stays a result, so that the copy reads a temporary and nothing else.
    Graph::Result copy = *clash;
    clash->tensor->memory = nullptr;
    allocate(graph, *clash->tensor);
    clash->destination = nullptr;
    addCopy(graph, copy);
    graph.results.push_back(copy);
    kernels = planKernels(graph);
  }

  for (const KernelPlan &kernel : kernels)
    for (const KernelPlan::Access &access :
         llvm::concat<const KernelPlan::Access>(kernel.reads, kernel.writes))
      allocate(graph, *access.tensor);
  graph.program.setType(graph.builder.getFunctionType(
      graph.program.getBody()->getArgumentTypes(), {}));
  return kernels;
}

} // namespace weft::tile::from_linalg
