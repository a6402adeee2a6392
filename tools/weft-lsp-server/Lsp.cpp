#include "Lsp.h"

#include "weft/Compiler/Compiler.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int weft::lspMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry)) ? 1 : 0;
}
