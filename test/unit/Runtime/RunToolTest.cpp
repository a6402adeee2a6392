// The parts of weft-run that no right kernel reaches.

#include "../Bundle/TestSupport.h"
#include "Arguments.h"

#include <filesystem>
#include <unistd.h>

namespace weft::test {
namespace {

using run::Arguments;

TEST(RunTool, NoticesStrayWrites) {
  Signature signature{
      "copy", {declareArray("x", 1, false), declareArray("y", 1, true)}};
  Arguments before = *Arguments::parse(
      signature, std::vector<std::string>{"random:3", "random:3"});
  auto checkAfterWriting = [&](unsigned argument, int64_t byte) {
    Arguments after = before;
    after.arrays[argument]
        .array.getMemory()[run::HostArray::kGuardBytes + byte] ^= 1;
    return after.checkUntouched(signature, before);
  };
  EXPECT_TRUE(succeeds(checkAfterWriting(1, 11)));
  EXPECT_TRUE(failsWith(checkAfterWriting(1, 12),
                        "wrote outside argument 1 ('y'), at byte 12"));
  EXPECT_TRUE(failsWith(checkAfterWriting(0, -1),
                        "wrote outside argument 0 ('x'), at byte -1"));
  EXPECT_TRUE(failsWith(checkAfterWriting(0, 0), "changed argument 0 ('x')"));
}

TEST(RunTool, NoticesWritesBetweenElements) {
  // Elements 0, 1 and 2 are at bytes 0, -4 and -8.
  run::HostArray before = *run::HostArray::createStrided(
      ElementType::I16, std::array<int64_t, 1>{3}, std::array<int64_t, 1>{-2},
      1);
  for (int64_t byte = -10; byte < 4; ++byte) {
    run::HostArray after = before;
    after.getMemory()[after.getRelativeView().address + byte] ^= 1;
    bool isElement = byte >= -8 && byte < 2 && (byte & 3) < 2;
    EXPECT_EQ(after.findStrayWrite(before),
              isElement ? std::nullopt : std::optional(byte));
  }
}

TEST(RunTool, PacksFourBitIntegers) {
  std::string path =
      testing::TempDir() + "weft-nibbles-" + std::to_string(getpid()) + ".npy";
  Signature signature{"fill", {declareArray("y", 1, true, ElementType::I4)}};
  Arguments made =
      *Arguments::parse(signature, std::vector{"out:" + path + ":3"});
  std::ranges::copy(std::string_view("\x78\x0f"),
                    made.arrays[0].array.getElements().begin());
  ASSERT_TRUE(succeeds(made.saveOutputs()));
  EXPECT_TRUE(made.arrays[0].array.toNpy().ends_with("\xf8\x07\xff"));

  Result<run::HostArray> loaded = run::HostArray::load(ElementType::I4, path);
  ASSERT_TRUE(succeeds(loaded));
  EXPECT_TRUE(
      std::ranges::equal(loaded->getElements(), std::string_view("\x78\x0f")));

  signature.arguments[0].type = ElementType::I8;
  made = *Arguments::parse(signature, std::vector{"inout:" + path});
  made.arrays[0].array.getElements()[1] = 8;
  ASSERT_TRUE(succeeds(made.saveOutputs()));
  EXPECT_TRUE(failsWith(run::HostArray::load(ElementType::I4, path),
                        "the value 8, which doesn't fit i4"));
  std::filesystem::remove(path);
}

} // namespace
} // namespace weft::test
