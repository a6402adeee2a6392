// What `getKnownBits` proves of the arithmetic behind an address.

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "weft/Dialect/Tile/IR/TileDialect.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace weft::tile {
namespace {

/// The sign and the low eight bits of the op in `body` that is marked `{ask}`.
std::string describe(const std::string &body) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<TileDialect, scf::SCFDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      R"(tile.kernel @f(%n: index) {
           %c0 = arith.constant 0 : index
           %c48 = arith.constant 48 : index
           %two = arith.constant 2 : i32
           %three = arith.constant 3 : i32
           %thread = tile.thread_id of 8
      )" + body +
          "}",
      &context);
  if (!module)
    return "malformed";
  std::string text;
  module->walk([&](Operation *op) {
    if (!op->hasAttr("ask"))
      return;
    llvm::KnownBits bits = getKnownBits(op->getResult(0));
    text = bits.isNonNegative() ? "+" : "?";
    llvm::raw_string_ostream stream(text);
    bits.trunc(8).print(stream);
  });
  return text;
}

TEST(KnownBits, FollowAThreadsNumber) {
  EXPECT_EQ(describe("%r = arith.shrui %thread, %two {ask} : i32"),
            "+0000000?");
  EXPECT_EQ(describe(R"(%row = arith.shli %thread, %two : i32
                        %r = arith.addi %row, %three {ask} : i32)"),
            "+000???11");
  EXPECT_EQ(describe("%r = arith.subi %thread, %two {ask} : i32"), "?????????");
}

TEST(KnownBits, ACounterSharesTheFactorsOfItsStartAndStep) {
  auto from = [](const std::string &start) {
    return describe("scf.for %i = " + start + R"( to %n step %c48 {
                       %r = arith.addi %i, %c0 {ask} : index
                     })");
  };
  EXPECT_EQ(from("%c0"), "+????0000");
  EXPECT_EQ(from("%n"), "?????????");
}

TEST(KnownBits, AnArgumentMayBeNegative) {
  EXPECT_EQ(describe("%r = arith.muli %n, %c48 {ask} : index"), "?????0000");
  EXPECT_EQ(describe("%r = arith.maxsi %n, %c0 {ask} : index"), "+????????");
}

} // namespace
} // namespace weft::tile
