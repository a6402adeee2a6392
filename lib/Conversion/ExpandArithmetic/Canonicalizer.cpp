#include "Conversion/ExpandArithmetic/Canonicalizer.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

static constexpr std::array kUnsound = {
    // They drop a cast there and back even if it truncates.
    "IndexCastOfIndexCast", "IndexCastUIOfIndexCastUI",
    // They drop the first of two roundings.
    "TruncFSIToFPToSIToFP", "TruncFUIToFPToUIToFP",
    // It extends to `index`, which is invalid.
    "MulSIExtendedRHSOne",
    // It mistakes a result that a condition passes on twice.
    "WhileMoveIfDown"};

ArrayRef<std::string> getUnsoundPatterns() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> spellings;
    for (const char *name : kUnsound)
      // MLIR may have been built by Clang or by GCC.
      for (const char *scope : {"(anonymous namespace)::", "{anonymous}::"})
        spellings.push_back(std::string(scope) + name);
    return spellings;
  }();
  return names;
}

std::unique_ptr<Pass> createSoundCanonicalizer() {
  return createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      getUnsoundPatterns());
}

} // namespace weft::tile
