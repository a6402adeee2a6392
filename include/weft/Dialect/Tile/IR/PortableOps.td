#ifndef WEFT_TILE_PORTABLE_OPS_TD
#define WEFT_TILE_PORTABLE_OPS_TD

include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "weft/Dialect/Tile/IR/TileAttrs.td"

def Tile_KernelOp : Tile_Op<"kernel", [
    FunctionOpInterface, IsolatedFromAbove, NoTerminator, SingleBlock,
    HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A function that runs on a device";
  let description = [{
    Arguments are scalars and memrefs. A memref with no layout must be dense and
    row-major; `strided<[?, ?], offset: ?>` takes any strides. An argument may
    carry these attributes:

    | Attribute | Meaning |
    |---|---|
    | `tile.unsigned` | The caller's integers are unsigned. |
    | `tile.in_place = N` | It may be the identical view as argument `N`. Otherwise a written argument may overlap no other. |

    The body has at most one `scf.forall`, at top level, whose bounds follow
    from extents and scalar arguments. Its iterations run in any order, and
    must not write what another reads or writes. Every access to a written
    argument is inside it. Without one, the body runs once.

    A `cf.assert` at top level, on extents and scalar arguments, is checked on
    the host before each launch.

    ```mlir
    tile.kernel @double(%x: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %size = memref.dim %x, %c0 : memref<?xf32>
      scf.forall (%i) = (0) to (%size) step (1024) {
        %t = tile.load %x[%i] : memref<?xf32> -> tensor<1024xf32>
        %sum = arith.addf %t, %t : tensor<1024xf32>
        tile.store %sum, %x[%i] : tensor<1024xf32>, memref<?xf32>
      }
    }
    ```
  }];
  let arguments = (ins
    Arg<SymbolNameAttr, "the name that callers look up">:$sym_name,
    Arg<TypeAttrOf<FunctionType>, "the arguments' types">:$function_type,
    Arg<OptionalAttr<StrArrayAttr>, "the arguments' names, for messages">:$arg_names,
    OptionalAttr<DictArrayAttr>:$arg_attrs,
    OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region SizedRegion<1>:$body_region);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::TypeRange":$argumentTypes)>
  ];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kUnsignedAttr = "tile.unsigned";
    static constexpr ::llvm::StringLiteral kInPlaceAttr = "tile.in_place";

    /// The name in the source, or else `argN`.
    std::string getArgumentName(unsigned index);

    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return {}; }
    ::mlir::Region *getCallableRegion() { return &getBodyRegion(); }
  }];
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A part of a memref";
  let description = [{
    There is a subscript for each dimension of the source:

    | Subscript | Takes |
    |---|---|
    | `:` | the whole dimension |
    | `%offset for %size` | the part of `[offset, offset + size)` that lies in the source; `memref.dim` gives its size, and index 0 is its first element |
    | `%index` | one index, and drops the dimension; if it is outside the source, loads from the view give their padding and stores are dropped |

    With `order`, dimension `i` of the result is kept dimension `order[i]`. In
    the result's type `:` keeps the source's extent, and a range has extent `?`.

    ```mlir
    tile.kernel @expert(%w: memref<?x?x?xf16>, %e: index, %row: index, %rows: index) {
      %v = tile.view %w[%e, %row for %rows, :] : memref<?x?x?xf16> -> memref<?x?xf16, #tile.window<2>>
      %t = tile.view %v[:, :] order [1, 0] : memref<?x?xf16, #tile.window<2>> -> memref<?x?xf16, #tile.window<2>>
    }
    ```
  }];
  let arguments = (ins
    Arg<AnyMemRef, "the parent">:$source,
    Arg<Variadic<Index>, "the subscripts' values, in order">:$bounds,
    Arg<DenseI32ArrayAttr, "how many values each subscript has: 0, 1 or 2">:$arities,
    Arg<OptionalAttr<DenseI64ArrayAttr>, "a permutation of the kept dimensions">:$order);
  let results = (outs AnyMemRef:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source,
                   "::llvm::ArrayRef<::weft::tile::Subscript>":$subscripts,
                   CArg<"::llvm::ArrayRef<int64_t>", "{}">:$order)>
  ];
  let assemblyFormat = [{
    $source `` custom<Subscripts>($bounds, $arities) (`order` $order^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<Subscript> getSubscripts();
    /// For each dimension of the result, the source's dimension.
    ::llvm::SmallVector<int64_t> getSourceDims();
  }];
}

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Reads a tile";
  let description = [{
    Reads the tile whose first element is at `indices`, which may be anywhere,
    negative too. Elements outside the source are `padding`, or zero. A tile of
    lower rank than the source spans its last dimensions, and a scalar result
    reads one element. Nothing is converted.

    ```mlir
    tile.kernel @edge(%x: memref<?x?xf32>, %i: index) {
      %lowest = arith.constant 0xFF800000 : f32
      %t = tile.load %x[%i, %i] padding %lowest : memref<?x?xf32> -> tensor<16x64xf32>
      %row = tile.load %x[%i, %i] : memref<?x?xf32> -> tensor<64xf32>
      %one = tile.load %x[%i, %i] : memref<?x?xf32> -> f32
    }
    ```
  }];
  let arguments = (ins
    Arg<AnyMemRef, "the memory", [MemRead]>:$source,
    Arg<Variadic<Index>, "an index for each dimension">:$indices,
    Arg<Optional<Tile_Scalar>, "the value of elements outside the source">:$padding);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` (`padding` $padding^)? attr-dict `:` type($source) `->` type($result)
    `` custom<PaddingType>(ref($padding), ref(type($result)), type($padding))
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a tile";
  let description = [{
    The mirror of `tile.load`. Elements outside the destination are dropped.
    Later loads in the same iteration of the `scf.forall` see the store.

    ```mlir
    tile.kernel @clear(%x: memref<?x?xf32>, %i: index) {
      %zero = arith.constant dense<0.0> : tensor<16x64xf32>
      tile.store %zero, %x[%i, %i] : tensor<16x64xf32>, memref<?x?xf32>
    }
    ```
  }];
  let arguments = (ins
    Arg<Tile_TileOrScalar, "what to write">:$value,
    Arg<AnyMemRef, "the memory", [MemWrite]>:$destination,
    Arg<Variadic<Index>, "an index for each dimension">:$indices);
  let assemblyFormat = [{
    $value `,` $destination `[` $indices `]` attr-dict `:` type($value) `,` type($destination)
  }];
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Repeats the elements of a tile";
  let description = [{
    Dimensions match from the last, as in NumPy, and the source may be a scalar.
    Each extent of the source divides the result's, and element `i` reads
    `i / ratio`.

    ```mlir
    tile.kernel @rows(%bias: memref<?xf32>, %i: index) {
      %row = tile.load %bias[%i] : memref<?xf32> -> tensor<64xf32>
      %all = tile.broadcast %row : tensor<64xf32> -> tensor<16x64xf32>
    }
    ```
  }];
  let arguments = (ins Arg<Tile_TileOrScalar, "what to repeat">:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Permutes the dimensions of a tile";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of the source.

    ```mlir
    tile.kernel @turn(%x: memref<?x?xf32>, %i: index) {
      %t = tile.load %x[%i, %i] : memref<?x?xf32> -> tensor<16x64xf32>
      %u = tile.transpose %t order [1, 0] : tensor<16x64xf32> -> tensor<64x16xf32>
    }
    ```
  }];
  let arguments = (ins
    Arg<Tile_Tile, "the tile">:$source,
    Arg<DenseI64ArrayAttr, "a permutation">:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `order` $order attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_FmaOp : Tile_Op<"fma", [Pure]> {
  let summary = "a * b + c, element by element";
  let description = [{
    The operands may differ in type, and broadcast as in `tile.broadcast`.
    Without `->` the result has the type of `c`. Integers are signed unless
    marked `unsigned`.

    An integer result takes integer operands, and wraps. Otherwise the operands
    are converted to the *working type*, the product and sum are rounded once
    (Vulkan may round twice), and that is rounded to the result's type. The
    working type is f64 if an operand or the result is; else f16 if every
    operand and the result is f16 or an integer of at most 8 bits; else f32.

    ```mlir
    tile.kernel @dequantize(%w: memref<?x?xi8>, %scales: memref<?x?xf16>, %i: index) {
      %q = tile.load %w[%i, %i] : memref<?x?xi8> -> tensor<64x64xi8>
      %s = tile.load %scales[%i, %i] : memref<?x?xf16> -> tensor<2x64xf16>
      %zero = arith.constant 0.0 : f16
      %b = tile.fma unsigned %q, %s, %zero : tensor<64x64xi8>, tensor<2x64xf16>, f16 -> tensor<64x64xf16>
    }
    ```
  }];
  let arguments = (ins
    Arg<Tile_TileOrScalar, "a factor">:$a,
    Arg<Tile_TileOrScalar, "the other factor">:$b,
    Arg<Tile_TileOrScalar, "the addend">:$c,
    UnitAttr:$a_unsigned, UnitAttr:$b_unsigned, UnitAttr:$c_unsigned);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    (`unsigned` $a_unsigned^)? $a `,` (`unsigned` $b_unsigned^)? $b `,` (`unsigned` $c_unsigned^)? $c
    attr-dict `:` type($a) `,` type($b) `,` type($c) `` custom<FmaResult>(ref(type($c)), type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Type getWorkingType();
  }];
}

def Tile_MmaOp : Tile_Op<"mma", [Pure, AllTypesMatch<["c", "result"]>]> {
  let summary = "The matrix product a * b, added to c";
  let description = [{
    `a` is M x K, `b` is K x N and `c` is M x N; any extents will do. Each
    operand has the accumulator's element type or a narrower one. Integers are
    signed unless marked `unsigned`, and an integer accumulator wraps.

    The order of summation, along a loop's accumulator too, is unspecified but
    repeatable. Small integers come out exact; otherwise the error is within
    `2 K u sum|a||b|`, where `u` is the accumulator's unit roundoff.

    ```mlir
    tile.kernel @square(%x: memref<?x?xf16>, %i: index) {
      %a = tile.load %x[%i, %i] : memref<?x?xf16> -> tensor<64x64xf16>
      %zero = arith.constant dense<0.0> : tensor<64x64xf32>
      %d = tile.mma %a, %a, %zero : tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>
    }
    ```
  }];
  let arguments = (ins
    Arg<Tile_Tile, "the left tile">:$a,
    Arg<Tile_Tile, "the right tile">:$b,
    Arg<Tile_Tile, "the accumulator">:$c,
    UnitAttr:$a_unsigned, UnitAttr:$b_unsigned,
    Arg<OptionalAttr<Tile_MmaPlanAttr>, "scheduled IR only">:$plan);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`unsigned` $a_unsigned^)? $a `,` (`unsigned` $b_unsigned^)? $b `,` $c
    attr-dict `:` type($a) `,` type($b) `,` type($c)
  }];
  let hasVerifier = 1;
}

#endif // WEFT_TILE_PORTABLE_OPS_TD
