// What `mlir-opt --load-dialect-plugin` and `--load-pass-plugin` look for.

#include "weft/Compiler/Compiler.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Weft", WEFT_VERSION,
          [](DialectRegistry *registry) { weft::registerDialects(*registry); }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Weft", WEFT_VERSION, weft::registerPasses};
}
