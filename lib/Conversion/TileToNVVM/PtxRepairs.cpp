#include "Conversion/TileToNVVM/PtxRepairs.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::SmallVector;
using llvm::StringRef;

namespace weft::tile {

/// The instruction's name, and then its operands.
static SmallVector<StringRef> splitInstruction(StringRef line) {
  SmallVector<StringRef> words;
  llvm::SplitString(line, words, " \t,;");
  return words;
}

std::string guardDifferences(StringRef ptx) {
  llvm::StringSet<> compared;
  for (StringRef line : llvm::split(ptx, '\n'))
    if (line.starts_with("\tmin.") || line.starts_with("\tmax."))
      compared.insert_range(llvm::drop_begin(splitInstruction(line), 2));

  std::string repaired;
  for (StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    SmallVector<StringRef> words =
        splitInstruction(line.starts_with("\tsub.s32") ? line : "");
    if (words.size() == 4 && compared.contains(words[1]))
      repaired += llvm::formatv("\tmad.lo.s32 \t{0}, {1}, -1, {2};", words[1],
                                words[3], words[2]);
    else
      repaired += line;
    repaired += '\n';
  }
  return repaired;
}

} // namespace weft::tile
