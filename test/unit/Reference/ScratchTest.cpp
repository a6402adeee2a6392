// Buffers made by `tile.alloc`.

#include "Harness.h"

namespace weft::reference {
namespace {

using enum ElementType;
using Values = std::vector<double>;

/// `body` fills `%out` from `%x`, which is 2x2 and holds 1 to 4.
TestKernel makeKernel(const std::string &body) {
  std::string source = R"(
    !x = memref<2x2xf32>
    !t = tensor<2x2xf32>
    !row = tensor<2xf32>
    !buffer = memref<2x2xf32, #tile.layout<(2,2):(1,4), #tile.swizzle<1, 0, 2, elements>>, #tile.shared>
    tile.kernel @f(%x: !x, %out: !x) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %t = tile.load %x[%c0, %c0] : !x -> !t
      %first = tile.load %x[%c0, %c0] : !x -> !row
      %buffer = tile.alloc : !buffer
      )";
  return {source + body + "}", {{F32, {2, 2}, {1, 2, 3, 4}}, {F32, {2, 2}}}};
}

std::string getRefusal(const std::string &body) {
  return makeKernel(body).check({F32, {2, 2}});
}

TEST(Scratch, IgnoresItsLayoutAndHasSafeEdges) {
  TestKernel kernel = makeKernel(R"(
    tile.store %t, %buffer[%c0, %c0] : !t, !buffer
    tile.store %t, %buffer[%c1, %c1] : !t, !buffer
    %r = tile.load %buffer[%c0, %c1] : !buffer -> !t
    tile.store %r, %out[%c0, %c0] : !t, !x)");
  EXPECT_EQ(kernel.run().values(), (Values{2, 0, 1, 0}));
  EXPECT_TRUE(kernel.accepts({2, 0, 1, 0}));
}

TEST(Scratch, KeepsErrorBounds) {
  TestKernel kernel = makeKernel(R"(
    %root = math.sqrt %t : !t
    tile.store %root, %buffer[%c0, %c0] : !t, !buffer
    %r = tile.load %buffer[%c0, %c0] : !buffer -> !t
    tile.store %r, %out[%c0, %c0] : !t, !x)");
  Values roots = kernel.run().values();
  roots[3] = 2 + 0x1p-22;
  EXPECT_TRUE(kernel.accepts(roots));
  roots[3] = 2 + 0x1p-16;
  EXPECT_FALSE(kernel.accepts(roots));
}

TEST(Scratch, IterationsSeeWhatWasStoredBeforeThem) {
  TestKernel kernel = makeKernel(R"(
    tile.store %t, %buffer[%c0, %c0] : !t, !buffer
    scf.forall (%i) in (2) {
      %r = tile.load %buffer[%i, %c0] : !buffer -> !row
      tile.store %r, %out[%i, %c0] : !row, !x
    })");
  EXPECT_EQ(kernel.run().values(), (Values{1, 2, 3, 4}));
}

TEST(Scratch, RefusesWhatWasNeverStored) {
  EXPECT_TRUE(mentions(getRefusal(R"(
    tile.store %first, %buffer[%c0, %c0] : !row, !buffer
    %r = tile.load %buffer[%c0, %c0] : !buffer -> !t)"),
                       "'tile.load' op reads element [1, 0] of its tile from a "
                       "place in a 'tile.alloc' that was never stored"));
}

TEST(Scratch, IsFreshOnEachTripOfALoop) {
  EXPECT_TRUE(mentions(getRefusal(R"(
    scf.for %i = %c0 to %c2 step %c1 {
      %inner = tile.alloc : !buffer
      tile.store %first, %inner[%i, %c0] : !row, !buffer
      %r = tile.load %inner[%c0, %c0] : !buffer -> !row
    })"),
                       "was never stored"));
}

TEST(Scratch, RefusesWhatAnotherIterationStored) {
  EXPECT_TRUE(mentions(getRefusal(R"(
    scf.forall (%i) in (2) {
      tile.store %first, %buffer[%i, %c0] : !row, !buffer
      %r = tile.load %buffer[%c0, %c0] : !buffer -> !row
      tile.store %r, %out[%i, %c0] : !row, !x
    })"),
                       "another iteration"));
}

TEST(Scratch, RefusesAnAbsurdSize) {
  EXPECT_TRUE(mentions(
      getRefusal("%huge = tile.alloc : memref<99999x99999xf32, #tile.shared>"),
      "has no values of type"));
}

} // namespace
} // namespace weft::reference
