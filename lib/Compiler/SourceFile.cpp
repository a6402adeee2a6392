#include "Compiler/SourceFile.h"

#include "weft/Compiler/Compiler.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace weft {

/// Whether brackets nest so deeply that parsing could overflow the stack.
static bool nestsTooDeeply(StringRef text) {
  constexpr int kMaxDepth = 1024;
  int depth = 0;
  while (!text.empty()) {
    if (text.consume_front("//")) {
      text = text.drop_until([](char c) { return c == '\n' || c == '\r'; });
    } else if (text.consume_front("\"")) {
      while (!text.empty() && !text.consume_front("\""))
        text = text.substr(text.front() == '\\' ? 2 : 1);
    } else if (!text.consume_front("->") && !text.consume_front(">=")) {
      if (StringRef("([{<").contains(text.front()) && ++depth > kMaxDepth)
        return true;
      if (StringRef(")]}>").contains(text.front()) && depth > 0)
        --depth;
      text = text.drop_front();
    }
  }
  return false;
}

StringRef dropByteOrderMark(StringRef bytes) {
  bytes.consume_front("\xef\xbb\xbf");
  return bytes;
}

OwningOpRef<ModuleOp> parseModule(StringRef bytes, StringRef name,
                                  llvm::SourceMgr &sources,
                                  MLIRContext &context) {
  Location file = FileLineColLoc::get(&context, name, 0, 0);
  bytes = dropByteOrderMark(bytes);
  bool isText = !isBytecode(llvm::MemoryBufferRef(bytes, name));
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    emitError(file, "the source is in UTF-16; save it as UTF-8");
    return nullptr;
  }
  if (isText && nestsTooDeeply(bytes)) {
    emitError(file, "the source's brackets nest too deeply");
    return nullptr;
  }
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(bytes, name),
                             SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module && !isText)
    emitError(file) << "can't read '" << name
                    << "': the bytecode is damaged, or from a newer release";
  return module;
}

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
  module = parseModule(bytes, name, sources, context);
  return *module;
}

} // namespace weft
