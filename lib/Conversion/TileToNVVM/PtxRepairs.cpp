#include "Conversion/TileToNVVM/PtxRepairs.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>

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

/// Whether the instruction is one of `names`, on integers of 16 or 32 bits.
static bool isNarrowInteger(ArrayRef<StringRef> words,
                            ArrayRef<StringRef> names) {
  return words.size() > 2 &&
         llvm::is_contained(names, words[0].split('.').first) &&
         llvm::is_contained({"s16", "u16", "b16", "s32", "u32", "b32"},
                            words[0].rsplit('.').second);
}

namespace {
/// The registers that reach a minimum or a maximum, perhaps through
/// instructions that ptxas can reduce to copies.
struct ComparedRegisters {
  explicit ComparedRegisters(StringRef ptx);

  llvm::StringSet<> all;
  /// Those of them that may meet a minimum of minima, or a maximum of maxima.
  llvm::StringSet<> chained;
};
} // namespace

ComparedRegisters::ComparedRegisters(StringRef ptx) {
  // By the register that they make.
  llvm::StringMap<SmallVector<StringRef>> sources;
  // Of the minima, and of the maxima.
  llvm::StringMap<SmallVector<StringRef>> results;
  for (StringRef line : llvm::split(ptx, '\n')) {
    SmallVector<StringRef> words = splitInstruction(line);
    if (!isNarrowInteger(words, {"min", "max", "setp", "selp", "mov", "cvt",
                                 "add", "and", "or", "xor"}))
      continue;
    StringRef name = words[0].split('.').first;
    ArrayRef<StringRef> values = ArrayRef(words).drop_front(2).take_front(2);
    llvm::append_range(sources[words[1]], values);
    // To ptxas, a choice between the two values that were compared is one too.
    bool isEither = name == "selp" &&
                    std::ranges::is_permutation(values, sources[words.back()]);
    for (StringRef extreme : {"min", "max"})
      if (name == extreme || isEither)
        results[extreme].push_back(words[1]);
  }
  for (const auto &[_, extremes] : results) {
    SmallVector<StringRef> pending;
    for (StringRef extreme : extremes)
      pending.append(sources[extreme]);
    llvm::StringSet<> reached;
    while (!pending.empty())
      if (StringRef next = pending.pop_back_val(); reached.insert(next).second)
        pending.append(sources.lookup(next));
    all.insert_range(reached.keys());
    if (llvm::any_of(extremes,
                     [&](StringRef made) { return reached.contains(made); }))
      chained.insert_range(reached.keys());
  }
}

/// For sm_90, sm_100 and sm_103, ptxas 12.8 and 13.0 fuse `min(a - b, c)` into
/// `min(b - a, c)` if `a` turns out to be a constant only after they unroll a
/// loop. The same difference as a multiply-add by -1 is safe.
///
/// ptxas 13.0 also fuses `min(min(a, -b), c)` into `min(a, b, c)`, however the
/// negation is written. So in a chain the -1 is one that it can't see.
static std::string guardDifference(ArrayRef<StringRef> words, bool isChained) {
  StringRef bits = words[0].take_back(2);
  return llvm::formatv("\tmad.lo.s{0} \t{1}, {2}, {3}, {4};", bits, words[1],
                       words.back(), isChained ? "%minus" + bits.str() : "-1",
                       words.size() == 4 ? words[2] : "0");
}

/// Makes that -1 from the sign of the grid's size.
constexpr StringRef kMinusOnes = "\t.reg .b32 \t%minus32;\n"
                                 "\t.reg .b16 \t%minus16;\n"
                                 "\tmov.u32 \t%minus32, %nctaid.x;\n"
                                 "\tnot.b32 \t%minus32, %minus32;\n"
                                 "\tshr.s32 \t%minus32, %minus32, 31;\n"
                                 "\tcvt.u16.u32 \t%minus16, %minus32;\n";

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
  ComparedRegisters compared(ptx);
  std::string repaired;
  for (StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    SmallVector<StringRef> words = splitInstruction(line);
    if (words.size() == 4 &&
        llvm::is_contained({"mul.hi.s32", "mul.hi.u32"}, words[0]))
      repaired += guardHighProduct(words);
    else if (words.size() > 2 &&
             llvm::is_contained({"sub.s16", "sub.s32", "neg.s16", "neg.s32"},
                                words[0]) &&
             compared.all.contains(words[1]))
      repaired += guardDifference(words, compared.chained.contains(words[1]));
    else
      repaired += line;
    repaired += '\n';
  }
  // The PTX has one function, whose body starts at the first such brace.
  if (StringRef opening = "\n{\n"; StringRef(repaired).contains("%minus"))
    repaired.insert(repaired.find(opening) + opening.size(), kMinusOnes);
  return repaired;
}

} // namespace weft::tile
