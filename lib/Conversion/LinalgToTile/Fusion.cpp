// Pointwise nodes are computed wherever they are needed. A contraction takes
// the pointwise nodes after it into its kernel. Another reduction joins the
// kernel that needs it if that would compute each of its elements once.

#include "Conversion/LinalgToTile/Fusion.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace weft::tile::from_linalg {

/// These keep the code's size linear in the source's, and its nesting shallow.
constexpr size_t kMaxCopies = 4;
constexpr unsigned kMaxChain = 64;

namespace {
class Planner {
public:
  explicit Planner(Graph &graph) : graph(graph) {}

  std::vector<KernelPlan> run();

private:
  /// A kernel's need for a tensor, `depth` nodes before its root.
  struct Use {
    unsigned kernel;
    Tensor *tensor;
    Index index;
    unsigned depth;
  };
  /// One computation of a node, which may serve several uses.
  struct Copy {
    unsigned kernel;
    Index loops;
    unsigned depth;
  };

  void need(Tensor *tensor, bool inMemory);
  void findLiveNodes();
  std::optional<Index> joinEpilogue(const Node &node,
                                    const DenseMap<Tensor *, Index> &members);
  void findEpilogue(ArrayRef<Node *> rest);
  void findReducers();

  Index dropUnitLoops(const Node &node, Index loops);
  bool canReduceIn(const Copy &copy, bool commit);
  bool canFuse(Node *node, ArrayRef<Copy> copies);
  Copy addKernel(Node *node);
  void place(Node *node);
  void expand(Node *node, Copy copy);

  Graph &graph;
  SmallVector<Node *> live;
  DenseMap<Tensor *, SmallVector<Node *>> users;
  DenseSet<Node *> stored;
  /// Contractions and their epilogues.
  DenseSet<Node *> claimed;
  /// Reductions, and nodes that compute an element of one for each of theirs.
  DenseSet<Node *> reducers;
  DenseMap<Node *, SmallVector<Use>> uses;
  std::vector<KernelPlan> kernels;
};
} // namespace

void Planner::need(Tensor *tensor, bool inMemory) {
  users.try_emplace(tensor);
  if (tensor->reshaped)
    need(tensor->reshaped, /*inMemory=*/true);
  else if (tensor->producer && inMemory)
    stored.insert(tensor->producer);
}

void Planner::findLiveNodes() {
  for (const Graph::Result &result : graph.results)
    need(result.tensor, /*inMemory=*/true);
  for (Node &node : llvm::reverse(graph.nodes)) {
    if (llvm::none_of(node.outputs, [&](const Node::Output &output) {
          return users.contains(output.tensor);
        }))
      continue;
    live.push_back(&node);
    for (const Node::Input &input : node.inputs) {
      need(input.tensor, /*inMemory=*/false);
      users[input.tensor].push_back(&node);
    }
    for (auto [value, table] : node.tables)
      need(table, /*inMemory=*/true);
  }
  std::ranges::reverse(live);
}

Index Planner::dropUnitLoops(const Node &node, Index loops) {
  for (auto [loop, extent] : llvm::zip(loops, node.loops))
    if (graph.isUnit(extent))
      loop = graph.builder.getAffineConstantExpr(0);
  return loops;
}

/// The index of the node's output in the contraction's loops, if each of its
/// elements needs just that one of the `members`.
std::optional<Index>
Planner::joinEpilogue(const Node &node,
                      const DenseMap<Tensor *, Index> &members) {
  if (node.kind != Node::Kind::Pointwise || node.outputs.size() != 1)
    return std::nullopt;
  std::optional<Index> common;
  for (const Node::Input &input : node.inputs) {
    auto member = members.find(input.tensor);
    if (member == members.end())
      continue;
    Index loops = dropUnitLoops(node, Index(node.loops.size()));
    for (auto [subscript, position, extent] :
         llvm::zip(input.index, member->second, input.tensor->extents)) {
      if (graph.isUnit(extent))
        continue;
      auto loop = dyn_cast<AffineDimExpr>(subscript);
      if (!loop || loops[loop.getPosition()] ||
          graph.getCanonical(node.loops[loop.getPosition()]) !=
              graph.getCanonical(extent))
        return std::nullopt;
      loops[loop.getPosition()] = position;
    }
    if (llvm::is_contained(loops, AffineExpr()) || (common && *common != loops))
      return std::nullopt;
    common = loops;
  }
  if (!common)
    return std::nullopt;
  return compose(node.outputs.front().index, *common);
}

/// The first of `rest` is a contraction. Its epilogue ends at the last node
/// that is all that the others need of it.
void Planner::findEpilogue(ArrayRef<Node *> rest) {
  Node *contraction = rest.front();
  const Node::Output &sums = contraction->outputs.front();
  DenseMap<Tensor *, Index> members{{sums.tensor, sums.index}};
  llvm::SetVector<Node *> chain;
  chain.insert(contraction);
  auto isInternal = [&](Node *member) {
    return !stored.contains(member) &&
           llvm::all_of(users[member->outputs.front().tensor],
                        [&](Node *user) { return chain.contains(user); });
  };
  size_t length = 1;
  for (Node *node : rest.drop_front()) {
    if (chain.size() == kMaxChain)
      break;
    std::optional<Index> index =
        claimed.contains(node) ? std::nullopt : joinEpilogue(*node, members);
    if (!index)
      continue;
    members[node->outputs.front().tensor] = *index;
    chain.insert(node);
    if (llvm::all_of(chain.getArrayRef().drop_back(), isInternal))
      length = chain.size();
  }
  claimed.insert_range(chain.getArrayRef().take_front(length));
  stored.insert(chain[length - 1]);
}

void Planner::findReducers() {
  for (Node *node : live) {
    auto bringsReducer = [&](const Node::Input &input) {
      Node *producer = input.tensor->producer;
      return reducers.contains(producer) && !stored.contains(producer) &&
             llvm::all_of(llvm::seq(node->loops.size()), [&](size_t loop) {
               return graph.isUnit(node->loops[loop]) ||
                      llvm::any_of(input.index, [&](AffineExpr subscript) {
                        return subscript.isFunctionOfDim(loop);
                      });
             });
    };
    if (node->kind != Node::Kind::Pointwise ||
        llvm::any_of(node->inputs, bringsReducer))
      reducers.insert(node);
  }
}

/// The axes that the reduction depends on become the tile space, and each block
/// walks the others. All of a kernel's reductions must agree on them.
bool Planner::canReduceIn(const Copy &copy, bool commit) {
  KernelPlan &kernel = kernels[copy.kernel];
  llvm::SmallBitVector needed(kernel.axes.size());
  for (AffineExpr loop : copy.loops) {
    if (auto axis = dyn_cast<AffineDimExpr>(loop))
      needed.set(axis.getPosition());
    else if (!isa<AffineConstantExpr>(loop))
      return false;
  }
  // A reduction of everything would leave one block to do all else too.
  if (kernel.contraction || (needed.none() && !kernel.axes.empty() &&
                             kernel.axes[0].role != Axis::Role::Reduced))
    return false;
  for (auto [number, axis] : llvm::enumerate(kernel.axes))
    if (needed.test(number)
            ? axis.role != Axis::Role::Parallel
            : axis.role == Axis::Role::Parallel && !kernel.reductions.empty())
      return false;
  for (auto [number, axis] : llvm::enumerate(kernel.axes))
    if (commit && !needed.test(number) && axis.role == Axis::Role::Parallel)
      axis.role = Axis::Role::Repeated;
  return true;
}

bool Planner::canFuse(Node *node, ArrayRef<Copy> copies) {
  if (stored.contains(node))
    return false;
  if (claimed.contains(node))
    return true;
  if (llvm::any_of(copies,
                   [](const Copy &copy) { return copy.depth > kMaxChain; }))
    return false;
  if (reducers.contains(node))
    return copies.size() == 1 &&
           canReduceIn(copies.front(), node->kind != Node::Kind::Pointwise);
  // A fill or a view costs nothing to repeat.
  return copies.size() <= kMaxCopies || node->inputs.empty() ||
         (node->ops.empty() && node->inputs.size() == 1);
}

Planner::Copy Planner::addKernel(Node *node) {
  KernelPlan &kernel = kernels.emplace_back(KernelPlan{node});
  Index index;
  for (Value extent : node->outputs.front().tensor->extents) {
    bool isUnit = graph.isUnit(extent);
    index.push_back(isUnit
                        ? graph.builder.getAffineConstantExpr(0)
                        : graph.builder.getAffineDimExpr(kernel.axes.size()));
    if (!isUnit)
      kernel.axes.push_back({extent});
  }
  kernel.rootLoops = node->getLoopsAt(node->outputs.front(), index);
  for (const Node::Output &output : node->outputs)
    if (users.contains(output.tensor))
      kernel.writes.push_back(
          {output.tensor, compose(output.index, kernel.rootLoops)});
  // Known ahead, so that no other reduction joins the kernel.
  if (claimed.contains(node))
    kernel.contraction = node;
  return {static_cast<unsigned>(kernels.size() - 1), kernel.rootLoops, 0};
}

void Planner::place(Node *node) {
  SmallVector<Use> wanted = std::move(uses[node]);
  SmallVector<Copy> copies;
  for (const Use &use : wanted) {
    const Node::Output &output =
        node->outputs[node->getOutputNumber(use.tensor)];
    Index loops = dropUnitLoops(*node, node->getLoopsAt(output, use.index));
    auto *same = llvm::find_if(copies, [&](const Copy &copy) {
      return copy.kernel == use.kernel && copy.loops == loops;
    });
    if (same == copies.end())
      copies.push_back({use.kernel, loops, use.depth});
    else
      same->depth = std::max(same->depth, use.depth);
  }
  if (!canFuse(node, copies)) {
    for (const Use &use : wanted)
      kernels[use.kernel].reads.push_back({use.tensor, use.index});
    copies = {addKernel(node)};
  }
  for (const Copy &copy : copies)
    expand(node, copy);
}

/// Passes the need for a node on to its inputs.
void Planner::expand(Node *node, Copy copy) {
  KernelPlan &kernel = kernels[copy.kernel];
  if (!node->ops.empty() && llvm::any_of(copy.loops, [&](AffineExpr loop) {
        return llvm::any_of(llvm::enumerate(kernel.axes), [&](auto axis) {
          return axis.value().role == Axis::Role::Reduced &&
                 loop.isFunctionOfDim(axis.index());
        });
      }))
    kernel.computesFactors = true;
  for (unsigned loop : node->reduced) {
    copy.loops[loop] = graph.builder.getAffineDimExpr(kernel.axes.size());
    kernel.axes.push_back({node->loops[loop], Axis::Role::Reduced});
  }
  if (!node->reduced.empty())
    kernel.reductions[node] = copy.loops;
  if (node->kind == Node::Kind::Contraction)
    kernel.contraction = node;

  for (const Node::Input &input : node->inputs) {
    Index index = compose(input.index, copy.loops);
    if (Node *producer = input.tensor->producer)
      uses[producer].push_back(
          {copy.kernel, input.tensor, index, copy.depth + 1});
    else if (!input.tensor->uniform)
      kernel.reads.push_back({input.tensor, index});
  }
  for (auto [value, table] : node->tables)
    if (!table->uniform)
      kernel.reads.push_back({table, std::nullopt});
}

std::vector<KernelPlan> Planner::run() {
  findLiveNodes();
  // Where two epilogues meet, the later contraction takes the rest.
  for (size_t position : llvm::reverse(llvm::seq(live.size())))
    if (live[position]->kind == Node::Kind::Contraction)
      findEpilogue(ArrayRef(live).drop_front(position));
  findReducers();
  for (Node *node : llvm::reverse(live))
    place(node);
  std::ranges::reverse(kernels);
  return std::move(kernels);
}

std::vector<KernelPlan> planKernels(Graph &graph) {
  return Planner(graph).run();
}

} // namespace weft::tile::from_linalg
