#ifndef WEFT_CONVERSION_TILETONVVM_PASSES_TD
#define WEFT_CONVERSION_TILETONVVM_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertTileToNVVM : Pass<"convert-tile-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Turn each per-thread kernel into a CUDA kernel in the LLVM and NVVM dialects";
  let description = [{
    Run `--tile-expand-arithmetic` first: there is no math library to call.
  }];
}

#endif // WEFT_CONVERSION_TILETONVVM_PASSES_TD
