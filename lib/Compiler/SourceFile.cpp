#include "Compiler/SourceFile.h"

#include "weft/Compiler/Compiler.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace weft {

SourceFile::SourceFile()
    : context(MLIRContext::Threading::DISABLED),
      diagnostics(sources, &context) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  // A fault in the options has no place in the source.
  context.getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
    if (!isa<UnknownLoc>(diagnostic.getLocation()) ||
        diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    llvm::WithColor::error() << diagnostic << '\n';
    return success();
  });
}

ModuleOp SourceFile::parse(StringRef bytes, StringRef name) {
  constexpr StringLiteral kByteOrderMark = "\xef\xbb\xbf";
  bytes.consume_front(kByteOrderMark);
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(bytes, name),
                             SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
  return *module;
}

} // namespace weft
