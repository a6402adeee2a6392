#include "Opt.h"

#include "weft/Compiler/Compiler.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int weft::optMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  // Only passes known to respect Weft's layouts: --normalize-memrefs, for one,
  // would drop them.
  mlir::registerCanonicalizer();
  mlir::registerCSE();
  mlir::registerLoopInvariantCodeMotion();
  mlir::registerStripDebugInfo();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Weft's passes on MLIR\n", registry));
}
