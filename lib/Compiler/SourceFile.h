// Reads a module from a file as people save it.

#ifndef WEFT_LIB_COMPILER_SOURCEFILE_H
#define WEFT_LIB_COMPILER_SOURCEFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace weft {

/// Some editors start a UTF-8 file with one, which MLIR's lexer refuses.
llvm::StringRef dropByteOrderMark(llvm::StringRef bytes);

/// Adds text or bytecode to `sources`, and parses it. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> parseModule(llvm::StringRef bytes,
                                              llvm::StringRef name,
                                              llvm::SourceMgr &sources,
                                              mlir::MLIRContext &context);

/// A tool's input, whose diagnostics go to standard error.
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
