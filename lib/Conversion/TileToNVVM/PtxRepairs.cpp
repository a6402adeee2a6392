#include "Conversion/TileToNVVM/PtxRepairs.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>

using llvm::ArrayRef;
using llvm::is_contained;
using llvm::SmallVector;
using llvm::StringRef;

namespace weft::tile {

using Registers = llvm::DenseSet<StringRef>;
using RegisterGraph = llvm::DenseMap<StringRef, SmallVector<StringRef>>;

/// The instruction's name, and then its operands.
static SmallVector<StringRef> splitInstruction(StringRef line) {
  SmallVector<StringRef> words;
  llvm::SplitString(line, words, " \t,;");
  return words;
}

/// Whether the instruction works on integers of 16 or 32 bits.
static bool isNarrowInteger(StringRef instruction) {
  return is_contained({"s16", "u16", "b16", "s32", "u32", "b32"},
                      instruction.rsplit('.').second);
}

/// The registers that are one step or more from any of `starts`.
static Registers follow(const RegisterGraph &graph,
                        SmallVector<StringRef> starts) {
  Registers reached;
  while (!starts.empty())
    if (auto found = graph.find(starts.pop_back_val()); found != graph.end())
      for (StringRef next : found->second)
        if (reached.insert(next).second)
          starts.push_back(next);
  return reached;
}

namespace {
/// What may meet in the minima and maxima of narrow integers. Once ptxas has
/// unrolled a loop, any arithmetic in between may turn out to be a copy, and
/// any product a negation.
struct Extremes {
  explicit Extremes(StringRef ptx);

  /// The registers that reach one.
  Registers compared;
  /// The minima that reach another, and such maxima, where a negation may too.
  Registers chained;
};
} // namespace

Extremes::Extremes(StringRef ptx) {
  RegisterGraph sources, users, comparisons;
  SmallVector<StringRef> minima, maxima, negations;
  for (StringRef line : llvm::split(ptx, '\n')) {
    SmallVector<StringRef> words = splitInstruction(line);
    if (words.size() < 3 || !words[1].starts_with("%"))
      continue;
    StringRef name = words[0].split('.').first, result = words[1];
    ArrayRef<StringRef> operands = ArrayRef(words).drop_front(2);
    if (name == "setp")
      comparisons[result].assign(operands);
    if (is_contained({"setp", "shfl"}, name))
      continue;
    for (StringRef operand : operands)
      if (operand.starts_with("%")) {
        sources[result].push_back(operand);
        users[operand].push_back(result);
      }
    if (is_contained({"neg", "sub", "mul", "mad", "div"}, name))
      negations.push_back(result);
    if (!isNarrowInteger(words[0]))
      continue;
    // To ptxas, a choice between two values that were compared is one too.
    bool isEither = name == "selp" &&
                    std::ranges::is_permutation(operands.drop_back(),
                                                comparisons[operands.back()]);
    if (name == "min" || isEither)
      minima.push_back(result);
    if (name == "max" || isEither)
      maxima.push_back(result);
  }
  Registers afterNegations = follow(users, negations);
  for (SmallVector<StringRef> alike : {minima, maxima}) {
    compared.insert_range(follow(sources, alike));
    Registers inner =
        follow(sources, llvm::filter_to_vector(alike, [&](StringRef outer) {
                 return afterNegations.contains(outer);
               }));
    for (StringRef extreme : alike)
      if (inner.contains(extreme))
        chained.insert(extreme);
  }
}

/// For sm_90, sm_100 and sm_103, ptxas 12.8 and 13.0 fuse `min(a - b, c)` into
/// `min(b - a, c)` if `a` turns out to be a constant only after they unroll a
/// loop. The same difference as a multiply-add is safe.
static std::string guardDifference(ArrayRef<StringRef> words) {
  return llvm::formatv("\tmad.lo.s{0} \t{1}, {2}, -1, {3};",
                       words[0].take_back(2), words[1], words[3], words[2]);
}

/// For the same GPUs, ptxas 13.0 fuses `min(min(a, -b), c)` into
/// `min(a, b, c)`. It doesn't if the inner result has a zero added to it that
/// it can't see. At 32 bits the outer instruction does that addition too.
static std::string breakChain(ArrayRef<StringRef> words) {
  return llvm::formatv("\n\tadd.s{0} \t{1}, {1}, %zero{0};",
                       words[0].take_back(2), words[1]);
}

/// Makes that zero from the sign of the grid's size.
constexpr StringRef kZeros = "\t.reg .b32 \t%zero32;\n"
                             "\t.reg .b16 \t%zero16;\n"
                             "\tmov.u32 \t%zero32, %nctaid.x;\n"
                             "\tand.b32 \t%zero32, %zero32, 0x80000000;\n"
                             "\tmov.b32 \t{_, %zero16}, %zero32;\n";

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
  Extremes extremes(ptx);
  std::string repaired;
  for (StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    SmallVector<StringRef> words = splitInstruction(line);
    StringRef instruction = words.size() >= 4 ? words[0] : "";
    if (words.size() == 4 &&
        is_contained({"mul.hi.s32", "mul.hi.u32"}, instruction))
      repaired += guardHighProduct(words);
    else if (is_contained({"sub.s16", "sub.s32"}, instruction) &&
             extremes.compared.contains(words[1]))
      repaired += guardDifference(words);
    else
      repaired += line;
    if (is_contained({"min", "max", "selp"}, instruction.split('.').first) &&
        extremes.chained.contains(words[1]))
      repaired += breakChain(words);
    repaired += '\n';
  }
  // The PTX has one function, whose body starts at the first such brace.
  if (StringRef opening = "\n{\n"; !extremes.chained.empty())
    repaired.insert(repaired.find(opening) + opening.size(), kZeros);
  return repaired;
}

} // namespace weft::tile
