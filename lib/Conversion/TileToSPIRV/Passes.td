#ifndef WEFT_CONVERSION_TILETOSPIRV_PASSES_TD
#define WEFT_CONVERSION_TILETOSPIRV_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertTileToSPIRV : Pass<"convert-tile-to-spirv", "::mlir::ModuleOp"> {
  let summary = "Turn each per-thread kernel into a Vulkan compute shader";
  let description = [{
    Each kernel becomes a `spirv.module` of the same name, with the entry point
    `main`. Run `--tile-expand-arithmetic` first: this pass takes only the
    arithmetic that SPIR-V has an instruction for.
  }];
}

#endif // WEFT_CONVERSION_TILETOSPIRV_PASSES_TD
