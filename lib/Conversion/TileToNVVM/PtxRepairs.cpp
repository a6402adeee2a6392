#include "Conversion/TileToNVVM/PtxRepairs.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;

namespace weft::tile {

/// The instruction's name, and then its operands.
static SmallVector<StringRef> splitInstruction(StringRef line) {
  SmallVector<StringRef> words;
  llvm::SplitString(line, words, " \t,;");
  return words;
}

/// For sm_90, sm_100 and sm_103, ptxas 12.8 and 13.0 fuse `min(a - b, c)` into
/// `min(b - a, c)` if `a` turns out to be a constant only after they unroll a
/// loop. The same difference as a multiply-add is safe.
static std::string guardDifference(ArrayRef<StringRef> words) {
  return llvm::formatv("\tmad.lo.s32 \t{0}, {1}, -1, {2};", words[1], words[3],
                       words[2]);
}

/// Up to sm_90, ptxas 13.0 fuses a product's high word into a subtraction of 64
/// bits, and loses the carry if the subtrahend's low word is 0. It doesn't fuse
/// the upper half of a whole product, which takes as long.
static std::string guardHighProduct(ArrayRef<StringRef> words) {
  return llvm::formatv(
      "\t{{ .reg .b64 whole; .reg .b32 low; mul.wide.{0} whole, "
      "{2}, {3}; mov.b64 {{low, {1}}, whole; }",
      words[0].take_back(3), words[1], words[2], words[3]);
}

std::string repairPtx(StringRef ptx) {
  llvm::StringSet<> compared;
  for (StringRef line : llvm::split(ptx, '\n'))
    if (line.starts_with("\tmin.") || line.starts_with("\tmax."))
      compared.insert_range(llvm::drop_begin(splitInstruction(line), 2));

  std::string repaired;
  for (StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    bool isDifference = line.starts_with("\tsub.s32");
    bool isHighProduct =
        line.starts_with("\tmul.hi.s32") || line.starts_with("\tmul.hi.u32");
    SmallVector<StringRef> words =
        splitInstruction(isDifference || isHighProduct ? line : "");
    if (words.size() == 4 && isHighProduct)
      repaired += guardHighProduct(words);
    else if (words.size() == 4 && compared.contains(words[1]))
      repaired += guardDifference(words);
    else
      repaired += line;
    repaired += '\n';
  }
  return repaired;
}

} // namespace weft::tile
