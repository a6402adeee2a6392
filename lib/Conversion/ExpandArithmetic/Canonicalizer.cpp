#include "Conversion/ExpandArithmetic/Canonicalizer.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

ArrayRef<std::string> getUnsoundPatterns() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> spellings;
    // The first two drop a cast there and back even if it truncates. The last
    // mistakes a result that a condition passes on twice.
    for (const char *name : {"IndexCastOfIndexCast", "IndexCastUIOfIndexCastUI",
                             "WhileMoveIfDown"})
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
