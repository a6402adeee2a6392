// A tool's input module, whose diagnostics go to standard error.

#ifndef WEFT_LIB_COMPILER_SOURCEFILE_H
#define WEFT_LIB_COMPILER_SOURCEFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace weft {

class SourceFile {
public:
  SourceFile();

  /// Takes text or bytecode. Null on an error, which has then been printed.
  mlir::ModuleOp parse(llvm::StringRef bytes, llvm::StringRef name);
  mlir::ModuleOp getModule() { return *module; }

private:
  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  mlir::SourceMgrDiagnosticHandler diagnostics;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace weft

#endif // WEFT_LIB_COMPILER_SOURCEFILE_H
