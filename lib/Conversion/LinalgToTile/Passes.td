#ifndef WEFT_CONVERSION_LINALGTOTILE_PASSES_TD
#define WEFT_CONVERSION_LINALGTOTILE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLinalgToTile : Pass<"convert-linalg-to-tile", "::mlir::ModuleOp"> {
  let summary = "Turn functions of linalg ops into portable kernels";
  let description = [{
    Fuses the ops of each `func.func` into as few kernels as is worthwhile, and
    picks their tiles for the module's target, or for `vulkan` if it has none. A
    function becomes a `tile.kernel`, or a `tile.program` if it needs several.
    [Linalg](linalg.md) lists what converts; any other op is an error.
  }];
}

#endif // WEFT_CONVERSION_LINALGTOTILE_PASSES_TD
