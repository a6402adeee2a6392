#include "Compiler/RegisterReport.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using llvm::StringRef;

namespace weft {

std::string formatRegisters(const Launch &launch, int64_t registers,
                            int64_t spilledBytes, std::string_view source) {
  return llvm::formatv(
      "  {0}: {1} registers and {2} bytes of spills a thread, says {3}{4}\n",
      launch.entry, registers, spilledBytes, source,
      spilledBytes == 0 ? ""
                        : "; use smaller tiles, or pin more `threads` or fewer "
                          "`resident_blocks`");
}

bool hasPtxas() {
  return static_cast<bool>(llvm::sys::findProgramByName("ptxas"));
}

/// What the first group of `pattern` matches in `text`, or nothing.
static StringRef findGroup(StringRef text, StringRef pattern) {
  llvm::SmallVector<StringRef> groups;
  return llvm::Regex(pattern).match(text, &groups) ? groups[1] : "";
}

/// What `ptxas -v` prints, whether or not it succeeds.
static Result<std::string> runPtxas(StringRef ptx) {
  namespace fs = llvm::sys::fs;
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName("ptxas");
  llvm::SmallString<128> input, log;
  int descriptor = -1;
  std::error_code error = program ? fs::createTemporaryFile("weft", "log", log)
                                  : program.getError();
  llvm::FileRemover removeLog(log);
  if (!error)
    error = fs::createTemporaryFile("weft", "ptx", descriptor, input);
  if (error)
    return makeError(error.message());
  llvm::FileRemover removeInput(input);
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  stream << ptx;
  stream.close();
  error = stream.error();
  stream.clear_error();
  if (error)
    return makeError(error.message());

  StringRef chip = findGroup(ptx, "\\.target (sm_[0-9a-z]+)");
  std::string failure;
  if (llvm::sys::ExecuteAndWait(
          *program, {*program, "-v", "-arch", chip, "-o", "/dev/null", input},
          std::nullopt, {StringRef(), log.str(), log.str()},
          /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure) < 0)
    return makeError(failure);
  auto printed = llvm::MemoryBuffer::getFile(log);
  if (!printed)
    return makeError(printed.getError().message());
  return (*printed)->getBuffer().str();
}

static std::string reportLaunch(const Launch &launch) {
  Result<std::string> printed = runPtxas(launch.code);
  StringRef log = printed ? *printed : printed.error().message;
  int64_t registers = 0;
  int64_t spilledBytes = 0;
  if (findGroup(log, "Used ([0-9]+) registers").getAsInteger(10, registers) ||
      findGroup(log, "([0-9]+) bytes stack frame")
          .getAsInteger(10, spilledBytes))
    return llvm::formatv("  {0}: registers unknown, as ptxas failed: {1}\n",
                         launch.entry, log.split('\n').first);
  std::string text = formatRegisters(launch, registers, spilledBytes, "ptxas");
  for (StringRef line : llvm::split(log, '\n'))
    if (StringRef loss = line.split("Performance Loss: ").second; !loss.empty())
      text += llvm::formatv("  {0}: ptxas warns: {1}\n", launch.entry, loss);
  return text;
}

std::string reportRegistersWithPtxas(const Bundle &bundle) {
  std::string text;
  for (const Kernel &kernel : bundle.kernels)
    for (const Variant &variant : kernel.variants)
      for (const Launch &launch : variant.launches)
        if (!launch.sameCodeAs)
          text += reportLaunch(launch);
  return text;
}

} // namespace weft
