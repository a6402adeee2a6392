#include "Bundle/Log.h"

#include "TestSupport.h"

namespace weft::test {
namespace {

std::string format(ElementType type, const std::vector<uint64_t> &bits) {
  return formatPrint({.values = {{type, {std::ssize(bits)}}}}, bits);
}

TEST(Log, PrintsEachTypeExactly) {
  using enum ElementType;
  EXPECT_EQ(format(Bool, {0, 1}), "[false, true]\n");
  EXPECT_EQ(format(I4, {8, 0xff, 7}), "[-8, -1, 7]\n");
  EXPECT_EQ(format(F8E4M3, {1, 0x78, 0xfe, 0x7f}),
            "[0.001953125, 256, -448, nan]\n");
  EXPECT_EQ(format(F8E5M2, {0x7b, 0xfc, 0xfd}), "[57344, -inf, nan]\n");
  EXPECT_EQ(format(F16, {0x8000, 1, 0x3e00, 0x7c00}),
            "[-0, 5.9604645e-08, 1.5, inf]\n");
  EXPECT_EQ(format(BF16, {0xc049, 0x7f7f}), "[-3.140625, 3.3895314e+38]\n");
  EXPECT_EQ(format(F32, {0x3dcccccd, 0xffc00000}), "[0.1, nan]\n");
  EXPECT_EQ(format(F64, {0x3fb999999999999a}), "[0.1]\n");
}

TEST(Log, DecodesRecordsUpToTheFirstThatDidNotFit) {
  std::vector<LogSite> sites = {
      {false, "hello"},
      {false, "at", {{ElementType::I16}, {ElementType::I64, {2, 1}}}}};
  std::vector<uint32_t> records = {2, 0xffff, 5, 0, 0, 1, 1, 0, 0};
  EXPECT_EQ(formatLog(sites, {.dropped = 3}, records),
            "at -1 [[5], [4294967296]]\nhello\n(the log of 1048576 words is "
            "full; 3 more prints were dropped)\n");
  EXPECT_EQ(formatLog(sites, {}, std::span(records).first(5)), "");
}

} // namespace
} // namespace weft::test
