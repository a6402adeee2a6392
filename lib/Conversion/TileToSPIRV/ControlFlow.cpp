// `scf` to structured control flow. Carried values become phis, where
// upstream's patterns would store and reload them on every trip.

#include "Conversion/TileToSPIRV/Steps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::tile::shader {

static Block *addBlock(ImplicitLocOpBuilder &builder, Region &region,
                       TypeRange types = {}) {
  return builder.createBlock(
      &region, region.end(), types,
      SmallVector<Location>(types.size(), builder.getLoc()));
}

/// Moves the ops of `source` to the end of `destination`, with `arguments` for
/// its arguments, and gives the operands of its terminator.
static SmallVector<Value> moveOps(Block *source, Block *destination,
                                  ValueRange arguments = {}) {
  for (auto [old, replacement] :
       llvm::zip_equal(source->getArguments(), arguments))
    old.replaceAllUsesWith(replacement);
  destination->getOperations().splice(destination->end(),
                                      source->getOperations(), source->begin(),
                                      std::prev(source->end()));
  return source->back().getOperands();
}

static Operation *lower(ImplicitLocOpBuilder &builder, scf::IfOp op) {
  auto selection = spirv::SelectionOp::create(builder, op.getResultTypes(),
                                              spirv::SelectionControl::None);
  Region &region = selection.getBody();
  Block *header = addBlock(builder, region);
  Block *thenBlock = addBlock(builder, region);
  Block *elseBlock = op.elseBlock() ? addBlock(builder, region) : nullptr;
  Block *merge = addBlock(builder, region, op.getResultTypes());
  spirv::MergeOp::create(builder, merge->getArguments());

  builder.setInsertionPointToEnd(header);
  spirv::BranchConditionalOp::create(builder, op.getCondition(), thenBlock, {},
                                     elseBlock ? elseBlock : merge, {});
  auto fill = [&](Block *source, Block *destination) {
    SmallVector<Value> results = moveOps(source, destination);
    builder.setInsertionPointToEnd(destination);
    spirv::BranchOp::create(builder, merge, results);
  };
  fill(op.thenBlock(), thenBlock);
  if (elseBlock)
    fill(op.elseBlock(), elseBlock);
  return selection;
}

/// Fills the block that the builder is in, given the values that reach it.
using BlockFiller = function_ref<SmallVector<Value>(ValueRange)>;

/// `test` maps the carried values to the condition and then what `step` takes,
/// of which the last are the loop's results. `step` gives the next carried
/// values.
static Operation *buildLoop(ImplicitLocOpBuilder &builder,
                            TypeRange resultTypes, ValueRange initial,
                            BlockFiller test, BlockFiller step) {
  // Trips that a driver unrolled would keep what they have in common in
  // registers, which such a loop can't spare.
  constexpr size_t kManyValues = 16;
  auto loop = spirv::LoopOp::create(builder, resultTypes,
                                    initial.size() >= kManyValues
                                        ? spirv::LoopControl::DontUnroll
                                        : spirv::LoopControl::None);
  Region &region = loop.getBody();
  Block *entry = addBlock(builder, region);
  // The header can't hold the test, which may have control flow of its own.
  Block *header = addBlock(builder, region, initial.getTypes());
  Block *testBlock = addBlock(builder, region);
  Block *body = addBlock(builder, region);
  // The serializer can't refer ahead to the result of a nested construct, so
  // the header's phis refer to the latch's.
  Block *latch = addBlock(builder, region, initial.getTypes());
  Block *merge = addBlock(builder, region);
  auto branch = [&](Block *from, Block *to, ValueRange values = {}) {
    builder.setInsertionPointToEnd(from);
    spirv::BranchOp::create(builder, to, values);
  };
  branch(entry, header, initial);
  branch(header, testBlock);

  builder.setInsertionPointToEnd(testBlock);
  SmallVector<Value> tested = test(header->getArguments());
  spirv::BranchConditionalOp::create(builder, tested.front(), body, {}, merge,
                                     {});
  builder.setInsertionPointToEnd(body);
  SmallVector<Value> next = step(ArrayRef(tested).drop_front());
  branch(body, latch, next);
  branch(latch, header, latch->getArguments());

  builder.setInsertionPointToEnd(merge);
  spirv::MergeOp::create(builder,
                         ArrayRef(tested).take_back(resultTypes.size()));
  return loop;
}

static Operation *lower(ImplicitLocOpBuilder &builder, scf::WhileOp op) {
  return buildLoop(
      builder, op.getResultTypes(), op.getInits(),
      [&](ValueRange carried) {
        return moveOps(op.getBeforeBody(), builder.getBlock(), carried);
      },
      [&](ValueRange passed) {
        return moveOps(op.getAfterBody(), builder.getBlock(), passed);
      });
}

static Operation *lower(ImplicitLocOpBuilder &builder, scf::ForOp op) {
  auto prepend = [](Value first, ValueRange rest) {
    SmallVector<Value> values{first};
    llvm::append_range(values, rest);
    return values;
  };
  auto test = [&](ValueRange carried) {
    Value counter = carried.front(), end = op.getUpperBound();
    if (op.getUnsignedCmp())
      return prepend(spirv::ULessThanOp::create(builder, counter, end),
                     carried);
    return prepend(spirv::SLessThanOp::create(builder, counter, end), carried);
  };
  auto step = [&](ValueRange carried) {
    SmallVector<Value> next =
        moveOps(op.getBody(), builder.getBlock(), carried);
    return prepend(
        spirv::IAddOp::create(builder, carried.front(), op.getStep()), next);
  };
  return buildLoop(builder, op.getResultTypes(),
                   prepend(op.getLowerBound(), op.getInitArgs()), test, step);
}

void lowerControlFlow(spirv::FuncOp function) {
  function.walk([](Operation *op) {
    TypeSwitch<Operation *>(op).Case<scf::ForOp, scf::IfOp, scf::WhileOp>(
        [&](auto structured) {
          ImplicitLocOpBuilder builder(op->getLoc(), op);
          op->replaceAllUsesWith(lower(builder, structured));
          op->erase();
        });
  });
}

} // namespace weft::tile::shader
