#ifndef WEFT_TILE_TRANSFORMS_PASSES_TD
#define WEFT_TILE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class TilePass<string name, string op = "::weft::tile::KernelOp"> : Pass<name, op> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
    "::weft::tile::TileDialect"
  ];
}

def TileAttachTarget : TilePass<"tile-attach-target", "::mlir::ModuleOp"> {
  let summary = "Describe the target in a module attribute";
  let description = [{
    Later passes read limits, matrix instructions and costs from `tile.target`.
  }];
  let options = [Option<"target", "target", "std::string", "", "The target's name">];
}

def TileContract : TilePass<"tile-contract"> {
  let summary = "Fuse multiplies and adds where their flags allow";
  let description = [{
    An `arith.mulf` whose only use is an `arith.addf` or `arith.subf` becomes a
    `tile.fma` if both have the `contract` fast-math flag. Without the flag,
    each is rounded on its own.
  }];
}

def TileNormalize : TilePass<"tile-normalize"> {
  let summary = "Check that a kernel can be compiled, and reduce it to fewer forms";
  let description = [{
    Refuses ops, types and sizes that the target can't take. Drops the
    assertions that the host checks, spells `tile.fma` as casts, broadcasts and
    `math.fma`, turns clamped and dilated loads into gathers, gives subscripts
    their full shape, and turns a transposed load that feeds a `tile.mma` into a
    load from a transposed view, so that later passes meet each idea in one form.
  }];
}

def TileLowerLog : TilePass<"tile-lower-log"> {
  let summary = "Turn prints and device assertions into writes to a log";
  let description = [{
    The log is a workspace that the runtime reads when the kernel has finished,
    so they work alike on every device.
  }];
}

def TileLegalizeRanges : TilePass<"tile-legalize-ranges", "::mlir::ModuleOp"> {
  let summary = "Keep 32-bit indices only where they are exact";
  let description = [{
    For a target that computes indices in 32 bits. An index stays one if it
    always fits, or does under a guard on extents and scalars; any other becomes
    an `i64`. A fallback variant, with 64-bit indices, takes the calls that fail
    the guard: those with larger numbers, arrays past one binding, or more loop
    trips than the driver allows.
  }];
}

def TileLegalizeContiguity : TilePass<"tile-legalize-contiguity", "::mlir::ModuleOp"> {
  let summary = "Make guarded variants for strides that are known only at run time";
  let description = [{
    Wide accesses need a unit stride and aligned rows. Each variant states those
    in its arguments' types, under a guard that the host evaluates. There are at
    most eight, and the last assumes nothing.
  }];
}

def TileLegalizeInterleave : TilePass<"tile-legalize-interleave"> {
  let summary = "Rewrite loads of packed weights as loads of their words";
  let description = [{
    The argument becomes a dense array of 32-bit words. A load of whole tiles
    becomes a plain one, with a bitcast, reshapes and a transpose whose order
    layout assignment can absorb. Any other load gathers its words.
  }];
}

def TileLegalizeStorageFloats : TilePass<"tile-legalize-storage-floats"> {
  let summary = "Carry f4E2M1FN and f8E8M0FNU in integers of their widths";
  let description = [{
    No target computes in these types. Their conversions become a `tile.lookup`
    or arithmetic on bits, so that later passes meet only `i4` and `i8`.
  }];
}

def TileSimplifyShapes : TilePass<"tile-simplify-shapes"> {
  let summary = "Reduce the ops that rearrange tiles to fewer forms";
  let description = [{
    Concatenations become insertions, and slices of loads become loads. Later
    passes then meet products without a batch, and reductions that keep their
    dimension.
  }];
}

def TileUseCooperativeMatrices : TilePass<"tile-use-cooperative-matrices"> {
  let summary = "Compute products with cooperative matrices where the device has them";
  let description = [{
    Their layout is opaque, so they meet other tiles only in memory.
  }];
}

def TileOrientProducts : TilePass<"tile-orient-products"> {
  let summary = "Give each product the form that suits the matrix instructions";
  let description = [{
    Operands widen if no instruction takes their type, and swap when the left one
    is narrow or the right one is computed. Equal loads of operands become one.
  }];
}

def TilePlan : TilePass<"tile-plan"> {
  let summary = "Choose threads, roles, matrix instructions and transports";
  let description = [{
    Writes the kernel's `#tile.plan`, each product's `#tile.mma_plan`, and a
    `#tile.transport` on each access that goes through shared memory. It changes
    no op, and remarks on each optimization that it can't plan.
  }];
}

def TileSplitK : TilePass<"tile-split-k"> {
  let summary = "Add up the sums of warps and blocks that split K";
  let description = [{
    The blocks of a cluster each run some trips of the planned loop, and store a
    share of the result.
  }];
}

def TileStreamK : TilePass<"tile-stream-k"> {
  let summary = "Let blocks share a tile's loop through global memory";
  let description = [{
    The loop marked `tile.streamed` runs only its block's share of the trips. The
    last of a tile's blocks to finish adds up their sums, and alone writes the
    results. `--tile-walk` then deals out the shares.
  }];
}

def TileStageTiles : TilePass<"tile-stage-tiles"> {
  let summary = "Route tiles through shared memory, as planned";
  let description = [{
    A load or gather becomes a copy into a buffer, which each of its users reads.
    An asynchronous product becomes a `tile.group_mma` and a wait. A result
    leaves by TMA, in chunks.
  }];
}

def TileAssignLayouts : TilePass<"tile-assign-layouts"> {
  let summary = "Give every tile a distribution";
  let description = [{
    Distributions are anchored at products, pins and memory accesses, and spread
    through pointwise ops, loops, rearrangements and reductions. A
    `tile.redistribute` goes only where two anchors disagree.
  }];
}

def TileStageReductions : TilePass<"tile-stage-reductions"> {
  let summary = "Send reductions and scans through shared memory where needed";
  let description = [{
    What is left of them stays within a thread, or a subgroup that can shuffle.
  }];
}

def TileStageExchanges : TilePass<"tile-stage-exchanges"> {
  let summary = "Send changes of distribution through shared memory where needed";
  let description = [{
    What is left of `tile.redistribute` costs moves or a few shuffles. A tile
    too large for shared memory goes through it in bands. Slices, insertions,
    reshapes and the results of atomics are staged likewise.
  }];
}

def TileSlice : TilePass<"tile-slice"> {
  let summary = "Split products along K, and sink loads to their uses";
  let description = [{
    Whole operands would not fit in registers. Each slice loads and converts
    only what its instructions read. A buffer that narrow loads fill through
    registers is filled in slices too.
  }];
}

def TilePeelEdges : TilePass<"tile-peel-edges"> {
  let summary = "Keep edge handling out of the main loops";
  let description = [{
    Where a target can't predicate an access for free, a loop's iterations that
    lie inside their arrays run without masks.
  }];
}

def TilePlanPipelines : TilePass<"tile-plan-pipelines"> {
  let summary = "Choose rings, stages, prefetches and the distance to each wait";
  let description = [{
    Completes the plan, now that exchanges have their shared memory. It changes
    no op, and remarks on each load that it can't start early.
  }];
}

def TileWalk : TilePass<"tile-walk"> {
  let summary = "Map the tile space onto the grid";
  let description = [{
    Blocks are persistent if they have producers, and take one tile each
    otherwise. Products are rasterized in groups of rows, so that neighbouring
    blocks share operands in L2.
  }];
}

def TileSpecialize : TilePass<"tile-specialize"> {
  let summary = "Give copies to producers";
  let description = [{
    Each producer repeats the control flow and the addresses of its copies, and
    runs ahead through rings of stages, by TMA or `cp.async`.
  }];
}

def TilePipeline : TilePass<"tile-pipeline"> {
  let summary = "Start the consumers' own copies and loads early";
  let description = [{
    A loop's copies start as many iterations early as their stages allow, its
    prefetched loads one, and an epilogue's copies before the main loop. Other
    copies complete where they stand.
  }];
}

def TilePlaceWaits : TilePass<"tile-place-waits"> {
  let summary = "Wait for each asynchronous product where it is first needed";
  let description = [{
    Products then overlap each other and the arithmetic between them. Those that
    a loop only accumulates run on into its next iteration.
  }];
}

def TileDeferResults : TilePass<"tile-defer-results"> {
  let summary = "Store a tile's results during the next tile's loop";
  let description = [{
    As many chunks wait in registers as the plan has room for.
  }];
}

def TileAllocate : TilePass<"tile-allocate"> {
  let summary = "Lay out shared memory";
  let description = [{
    Each buffer gets the swizzle with the fewest bank conflicts that keeps its
    accesses' width, and shares space with buffers whose lives don't overlap.
  }];
}

def TileInsertBarriers : TilePass<"tile-insert-barriers"> {
  let summary = "Order the accesses that different threads make to one place";
  let description = [{
    A tile program reads what it wrote earlier, whichever threads hold the
    tiles. This puts a barrier before each access that could break that.
  }];
}

def TileVerifySchedule : TilePass<"tile-verify-schedule"> {
  let summary = "Refuse a schedule that would race or hang";
  let description = [{
    Checks a kernel whose barriers are in place: that producers and consumers
    stay in step, that nothing asynchronous is used before its wait, that
    buffers neither overlap nor lack a barrier, and that it fits the target.
    It changes nothing.
  }];
}

def TileDistribute : TilePass<"tile-distribute"> {
  let summary = "Turn tiles into each thread's registers";
  let description = [{
    The result is `arith`, `math`, `vector` and `scf` on scalars and short
    vectors, with the dialect's per-thread ops.
  }];
}

def TileSplitAddresses : TilePass<"tile-split-addresses"> {
  let summary = "Split swizzled addresses into a per-thread base and constants";
  let description = [{
    Where known bits show that no carry mixes them, the constant part of an
    address is pulled through the swizzle. Accesses then share a few bases,
    which leave the loop, and differ by immediate offsets. On NVIDIA, quotients
    and remainders by powers of two are split likewise.
  }];
}

def TileConvertBitFields : TilePass<"tile-convert-bit-fields"> {
  let summary = "Convert fields of words to f32 by a mask and a subtraction";
  let description = [{
    On NVIDIA, those two take less time than a shift, a mask and a conversion.
  }];
}

def TileDelayProducts : TilePass<"tile-delay-products"> {
  let summary = "Run a loop's last product an iteration late, as planned";
  let description = [{
    It then multiplies during the next iteration's arithmetic, as attention's
    second product does during the next softmax.
  }];
}

def TileSimplifyMasks : TilePass<"tile-simplify-masks"> {
  let summary = "Compare constants with a few limits, right before each select";
  let description = [{
    On NVIDIA, a thread then holds neither the coordinates of its elements nor
    the outcomes of their comparisons.
  }];
}

def TileBatchReads : TilePass<"tile-batch-reads"> {
  let summary = "Start a thread's reads of arguments together";
  let description = [{
    Reads move up past branches and barriers to join the ones before them, so
    that their latencies overlap. Kernels with products are left to their
    pipelines.
  }];
}

#endif // WEFT_TILE_TRANSFORMS_PASSES_TD
