#ifndef WEFT_TILE_SCHEDULED_OPS_TD
#define WEFT_TILE_SCHEDULED_OPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "weft/Dialect/Tile/IR/TileAttrs.td"
include "weft/Dialect/Tile/IR/TileInterfaces.td"

def Tile_SharedMemRef : ConfinedType<AnyMemRef,
    [CPred<"::weft::tile::isShared($_self)">], "memref in shared memory", "::mlir::MemRefType">;

def Tile_RedistributeOp : Tile_Op<"redistribute", [
    Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "Changes which thread holds which element";
  let description = [{
    The values are unchanged. It costs nothing, moves within a thread, shuffles
    or a trip through shared memory, whichever is cheapest for the two
    distributions. A result with a distribution pins it.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A buffer in shared memory";
  let description = [{
    Its contents start undefined. `--tile-allocate` gives it a layout, unless
    its type pins one, and an `offset` in bytes. `contiguous_dim` and `swizzle`
    each pin a part of the layout. In a `staged` buffer the first dimension
    counts the stages of a pipeline, which orders accesses to them itself.
  }];
  let arguments = (ins
    OptionalAttr<I64Attr>:$contiguous_dim,
    OptionalAttr<Tile_SwizzleAttr>:$swizzle,
    UnitAttr:$staged,
    OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Tile_SharedMemRef, "", [MemAlloc]>:$result);
  let builders = [
    OpBuilder<(ins "::llvm::ArrayRef<int64_t>":$shape, "::mlir::Type":$elementType)>
  ];
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Fills a shared buffer from an argument";
  let description = [{
    A `tile.load` with zero padding and a `tile.store` in one, bypassing
    registers. With `gather` and a subscript for each dimension in place of the
    indices, it reads as `tile.gather` does. The data is there after a
    `tile.copy_commit`, the matching `tile.copy_wait` and a barrier if the copy
    is `async`, and at once if not. In a producer it fills a pipe's stage.
  }];
  let arguments = (ins
    Arg<AnyMemRef, "", [MemRead]>:$source,
    Variadic<Index>:$indices,
    Variadic<Tile_Subscript>:$subscripts,
    Arg<Tile_SharedMemRef, "", [MemWrite]>:$destination,
    UnitAttr:$async,
    OptionalAttr<Tile_DistributionAttr>:$distribution);
  let assemblyFormat = [{
    (`async` $async^)? $source `` (`[` $indices^ `]`)?
    (` ` `gather` `[` $subscripts^ `:` type($subscripts) `]`)? `,` $destination attr-dict
    `:` type($source) `,` type($destination)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool gathers() { return !getSubscripts().empty(); }
    /// The indices or the subscripts.
    ::mlir::ValueRange getPlace() { return gathers() ? getSubscripts() : getIndices(); }
  }];
}

def Tile_CopyCommitOp : Tile_Op<"copy_commit"> {
  let summary = "Closes a group of asynchronous copies";
  let assemblyFormat = "attr-dict";
}

def Tile_CopyWaitOp : Tile_Op<"copy_wait"> {
  let summary = "Waits until at most `pending` groups of copies are unfinished";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Makes the threads that hold tiles wait for each other";
  let description = [{
    Earlier accesses to shared and global memory are then visible to all of
    them; with `engines`, earlier writes to shared memory are visible to
    `tile.group_mma` and `tile.bulk_store` too.
  }];
  let arguments = (ins UnitAttr:$engines);
  let assemblyFormat = "(`engines` $engines^)? attr-dict";
}

def Tile_GroupMmaOp : Tile_Op<"group_mma", [
    AllTypesMatch<["c", "result"]>, Tile_ProductOpInterface]> {
  let summary = "Starts a `tile.mma` that reads its operands from shared memory";
  let description = [{
    `a` may be a tile instead. A buffer that is `transposed` holds its operand's
    transpose. With `steps = [first, count]` it takes only those of the
    instruction's steps along K. Until a `tile.mma_wait`, the result may only be
    the accumulator of another `tile.group_mma`, and the buffers are in use.
  }];
  let arguments = (ins
    Arg<AnyTypeOf<[Tile_SharedMemRef, Tile_Tile]>, "", [MemRead]>:$a,
    Arg<Tile_SharedMemRef, "", [MemRead]>:$b,
    Tile_Tile:$c,
    Tile_MmaPlanAttr:$plan,
    UnitAttr:$a_transposed,
    UnitAttr:$b_transposed,
    OptionalAttr<DenseI64ArrayAttr>:$steps);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`transposed` $a_transposed^)? $a `,` (`transposed` $b_transposed^)? $b `,` $c attr-dict
    `:` type($a) `,` type($b) `,` type($c)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getDepth() { return getShapeOf(getB().getType())[getBTransposed() ? 1 : 0]; }
    /// The dimension of operand 0 or 1, as it is stored, that is not K.
    int getOuterDim(int operand) {
      return (operand == 0 ? getATransposed() : getBTransposed()) ? 1 - operand : operand;
    }
  }];
}

def Tile_MmaWaitOp : Tile_Op<"mma_wait", [
    RangedTypesMatchWith<"results match the accumulators", "accumulators", "results",
                         "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Waits until at most `pending` group products are unfinished";
  let description = [{
    The accumulators pass through, which keeps their readers after the wait.
  }];
  let arguments = (ins I32Attr:$pending, Variadic<AnyType>:$accumulators);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$pending (`,` $accumulators^ `:` type($accumulators))? attr-dict";
}

def Tile_AwaitTurnOp : Tile_Op<"await_turn"> {
  let summary = "Waits until the warpgroup before this one has passed its turn";
  let description = [{
    The consumers' warpgroups take turns in a ring, starting with the first. One
    then multiplies while the others compute on their sums. A `tile.pass_turn`
    follows in the same block, with no barrier between.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Lets the next warpgroup past its `tile.await_turn`";
  let assemblyFormat = "attr-dict";
}

def Tile_PartialSumsOp : Tile_Op<"partial_sums", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Tells apart the sums of units that split a product's K";
  let description = [{
    Under a plan with a third count of units, threads that would hold copies of
    the accumulator hold the sums over their own parts of K. The result has one
    of those for each index of a new first dimension. No element moves.
  }];
  let arguments = (ins Tile_Tile:$source, Tile_MmaPlanAttr:$plan);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_ClusterSumOp : Tile_Op<"cluster_sum", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Adds up a tile over the blocks of a cluster, in their order";
  let description = [{
    `source` is an accumulator under `plan`; the sums of units that split K are
    added up too. Each of the cluster's `blocks` gets an equal share of its
    padded rows, in order, and its other rows may hold anything. With several
    blocks, each runs it once. `buffer` has a 32-bit element for each slot of
    the distribution, and then four for a barrier.
  }];
  let arguments = (ins
    Tile_Tile:$source, Arg<Tile_SharedMemRef, "", [MemRead, MemWrite]>:$buffer,
    Index:$blocks, Tile_MmaPlanAttr:$plan);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `,` $buffer `over` $blocks attr-dict `:` type($source) `,` type($buffer)";
}

def Tile_StreamShareOp : Tile_Op<"stream_share", [Pure]> {
  let summary = "This block's share of a tile's loop, under stream-K";
  let description = [{
    The block runs the trips from `first` up to `end`, which are number `part`
    of the `parts` that the loop is cut into. `counter` numbers the tile among
    those that are cut, and their parts' sums go to the slots from `slot` on.
    `--tile-walk` replaces it with arithmetic on the block's number.
  }];
  let results = (outs Index:$first, Index:$end, Index:$part, Index:$parts, Index:$counter, Index:$slot);
  let assemblyFormat = "attr-dict";
}

def Tile_StreamSumOp : Tile_Op<"stream_sum", [
    AttrSizedOperandSegments,
    RangedTypesMatchWith<"results match the sources", "sources", "sums",
                         "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Adds up the parts of a tile's loop, in the last block to finish";
  let description = [{
    Its indices are those of `tile.stream_share`. `is_last` is true in exactly
    one of the tile's blocks, which gets the sums of all parts, added in the
    parts' order. In the others they are unspecified. No block waits for another
    for more than a few microseconds, so they need not be resident together.

    `flag` is a word through which a block's first thread tells the others.
    `--tile-walk` adds the two `workspaces`: the slots, and counters that start
    and end as zeros.
  }];
  let arguments = (ins
    Variadic<Tile_Tile>:$sources, Index:$part, Index:$parts, Index:$counter, Index:$slot,
    Arg<Tile_SharedMemRef, "", [MemRead, MemWrite]>:$flag,
    Arg<Variadic<AnyMemRef>, "", [MemRead, MemWrite]>:$workspaces);
  let results = (outs I1:$is_last, Variadic<Tile_Tile>:$sums);
  let assemblyFormat = [{
    $sources `part` $part `of` $parts `at` $counter `,` $slot `by` $flag
    (`in` $workspaces^ `:` type($workspaces))? attr-dict `:` type($flag) `,` type($sources)
  }];
}

def Tile_AwaitLaunchOp : Tile_Op<"await_launch"> {
  let summary = "Waits for the launch before this one, and lets the next one start";
  let description = [{
    Until then, a kernel that starts early reads only its constant arguments.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_RolesOp : Tile_Op<"roles", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs producers beside the threads that hold tiles";
  let description = [{
    The block has `producer_threads` more, in whole warps, which the producers
    take in order. `threads` counts those that run each: 1 for one thread of a
    warp, which can issue TMA but holds no tile, or whole warps, which can also
    issue `cp.async`. `registers`, if present, are what each thread of the
    producers and of the consumers keeps.
  }];
  let arguments = (ins
    I32Attr:$producer_threads, DenseI32ArrayAttr:$threads, OptionalAttr<DenseI32ArrayAttr>:$registers);
  let regions = (region SizedRegion<1>:$consumers, VariadicRegion<SizedRegion<1>>:$producers);
  let assemblyFormat = "attr-dict-with-keyword `producers` $producers `consumers` $consumers";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The number of the producer that `op` is in, if any.
    std::optional<unsigned> findProducer(::mlir::Operation *op);
    /// The threads that come before those of producer `number`, among all the
    /// producers'. The last number and one more gives all that they take.
    int64_t getFirstThread(unsigned number, int64_t warpThreads);
  }];
}

def Tile_PipeOp : Tile_Op<"pipe"> {
  let summary = "Creates a ring of stages, all empty";
  let description = [{
    Each side keeps its own place in the ring, so the two stay in step through
    any control flow that they share. Consumers release a stage in groups of
    `group_threads`: a warp, or 1. `offset` is where its barriers lie in shared memory.

    A stage is full once each of its `producers` has acquired it, their bytes
    have come, and `copy_threads` have committed it. With `multicast`, it is
    empty only once the consumers of every block in the cluster have released it.
  }];
  let arguments = (ins
    ConfinedAttr<I32Attr, [IntPositive]>:$stages,
    ConfinedAttr<I32Attr, [IntPositive]>:$group_threads,
    OptionalAttr<I64Attr>:$offset,
    DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive]>, "1">:$producers,
    DefaultValuedAttr<I32Attr, "0">:$copy_threads,
    UnitAttr:$multicast);
  let results = (outs Tile_PipeType:$result);
  let assemblyFormat = "$stages attr-dict";
}

def Tile_PipeAcquireOp : Tile_Op<"pipe_acquire"> {
  let summary = "Waits for the next stage to be empty; it is full once `bytes` arrive";
  let arguments = (ins Tile_PipeType:$pipe, I32Attr:$bytes);
  let results = (outs Index:$stage);
  let assemblyFormat = "$pipe `bytes` $bytes attr-dict";
}

def Tile_PipeCommitOp : Tile_Op<"pipe_commit"> {
  let summary = "Counts each of a producer's threads once its copies have arrived";
  let arguments = (ins Tile_PipeType:$pipe, Index:$stage);
  let assemblyFormat = "$pipe `[` $stage `]` attr-dict";
}

def Tile_PipeWaitOp : Tile_Op<"pipe_wait"> {
  let summary = "Waits for the next stage to be full, and holds it";
  let description = [{
    `fence` orders the writes of a `tile.copy` before the reads of `wgmma`.
  }];
  let arguments = (ins Tile_PipeType:$pipe, UnitAttr:$fence);
  let results = (outs Index:$stage);
  let assemblyFormat = "$pipe attr-dict";
}

def Tile_PipeReleaseOp : Tile_Op<"pipe_release"> {
  let summary = "Empties the oldest held stage, if more than `keep` are held";
  let description = [{
    `fence` orders the threads' own reads of the stage before TMA's next write.
  }];
  let arguments = (ins Tile_PipeType:$pipe, I32Attr:$keep, UnitAttr:$fence);
  let assemblyFormat = "$pipe `keep` $keep attr-dict";
}

def Tile_BulkLoadOp : Tile_Op<"bulk_load"> {
  let summary = "Has TMA fill a stage";
  let description = [{
    Dimension `i` of the buffer runs along dimension `dims[i]` of the argument.
    Elements outside the argument are zero. With `multicast`, each block of a
    pair fetches half, for both.
  }];
  let arguments = (ins
    Arg<AnyMemRef, "", [MemRead]>:$array,
    Variadic<Index>:$indices,
    DenseI64ArrayAttr:$dims,
    Arg<Tile_SharedMemRef, "", [MemWrite]>:$buffer,
    Tile_PipeType:$pipe,
    Index:$stage,
    UnitAttr:$multicast);
  let assemblyFormat = [{
    $array `[` $indices `]` `dims` $dims `,` $buffer `,` $pipe `[` $stage `]` attr-dict
    `:` type($array) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Tile_BulkStoreOp : Tile_Op<"bulk_store"> {
  let summary = "Has TMA write a shared buffer to an argument";
  let description = [{
    The mirror of `tile.bulk_load`, issued by the first thread. The buffer is in
    use until a `tile.bulk_wait` and a barrier.
  }];
  let arguments = (ins
    Arg<Tile_SharedMemRef, "", [MemRead]>:$buffer,
    Arg<AnyMemRef, "", [MemWrite]>:$array,
    Variadic<Index>:$indices,
    DenseI64ArrayAttr:$dims);
  let assemblyFormat = [{
    $buffer `,` $array `[` $indices `]` `dims` $dims attr-dict `:` type($buffer) `,` type($array)
  }];
  let hasVerifier = 1;
}

def Tile_BulkWaitOp : Tile_Op<"bulk_wait"> {
  let summary = "Waits until at most `pending` bulk stores still read their buffers";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tile_BlockIdOp : Tile_Op<"block_id", [Pure]> {
  let summary = "This block's place along one axis of the grid";
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_HostValueOp : Tile_Op<"host_value", [Pure]> {
  let summary = "An integer that the host computes for each launch";
  let description = [{
    The expression is in the language of bundles, such as
    `"ceildiv(extent(0, 0), 128)"`. It becomes a parameter of the kernel.
  }];
  let arguments = (ins StrAttr:$expression);
  let results = (outs Index:$result);
  let assemblyFormat = "$expression attr-dict";
  let hasVerifier = 1;
}

#endif // WEFT_TILE_SCHEDULED_OPS_TD
