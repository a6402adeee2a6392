// version1.safetensors holds what test/python/test_weight_files.py expects.

#include "weft-c/Weights.h"

#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <sstream>

namespace {

constexpr const char *kPath = INPUTS "/version1.safetensors";

testing::AssertionResult refuses(WeftStatus status, std::string_view part) {
  if (status == WeftRefused &&
      std::string_view(weftGetLastError()).find(part) != std::string_view::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << status << ": " << weftGetLastError();
}

class Weights : public testing::Test {
protected:
  void SetUp() override {
    if (weftDeviceOpen(nullptr, &device) != WeftSuccess)
      GTEST_SKIP() << weftGetLastError();
    bytes = (std::ostringstream() << std::ifstream(kPath).rdbuf()).str();
  }

  void TearDown() override {
    weftDeviceDestroy(device);
    weftWeightDestroy(weight);
  }

  WeftStatus load(std::string_view file, const char *name) {
    weftWeightDestroy(weight);
    return weftWeightLoad(device, file.data(), file.size(), name, &weight);
  }

  WeftDevice *device = nullptr;
  WeftWeight *weight = nullptr;
  std::string bytes;
  WeftWeightInfo info = {sizeof info};
  WeftArgument argument = {sizeof argument};
};

TEST_F(Weights, AMatrixFromAFile) {
  ASSERT_EQ(weftWeightLoadFile(device, kPath, "up", &weight), WeftSuccess);
  ASSERT_EQ(weftWeightGetInfo(weight, &info), WeftSuccess);
  EXPECT_EQ(std::tuple(info.rank, info.bits, info.experts, info.k, info.n,
                       info.groupSize, info.hasZeros, info.hasPermutation),
            std::tuple(2U, 4U, 1, 40, 3, 32, false, false));
  EXPECT_STREQ(info.layout, "fastertransformer");

  ASSERT_EQ(weftWeightGetArgument(weight, WeftWeightCodes, &argument),
            WeftSuccess);
  EXPECT_EQ(std::tuple(argument.type, argument.rank, argument.shape[0],
                       argument.shape[1]),
            std::tuple(uint32_t{WeftTypeI4}, 2U, 40, 3));
  WeftPackingInfo packing = {sizeof packing};
  ASSERT_EQ(weftPackingGetInfo(argument.packing, &packing), WeftSuccess);
  EXPECT_EQ(std::tuple(packing.rowsPerTile, packing.columns, packing.bias),
            std::tuple(64, 4, 8));
  EXPECT_STREQ(packing.order, "((8,4,2),4):((4,1,32),64)");

  ASSERT_EQ(weftWeightGetArgument(weight, WeftWeightScales, &argument),
            WeftSuccess);
  std::array<float, 6> scales = {};
  ASSERT_EQ(weftBufferRead(argument.buffer, argument.offset, scales.data(),
                           sizeof scales),
            WeftSuccess);
  EXPECT_EQ(scales, (std::array<float, 6>{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(argument.packing, nullptr);
  EXPECT_TRUE(refuses(weftWeightGetArgument(weight, WeftWeightZeros, &argument),
                      "has no zeros"));
  info.structSize = 0;
  EXPECT_TRUE(refuses(weftWeightGetInfo(weight, &info), "structSize"));
}

TEST_F(Weights, ExpertsFromMemory) {
  ASSERT_EQ(load(bytes, "experts"), WeftSuccess);
  ASSERT_EQ(weftWeightGetInfo(weight, &info), WeftSuccess);
  EXPECT_EQ(std::tuple(info.rank, info.bits, info.experts, info.k,
                       info.hasZeros, info.hasPermutation),
            std::tuple(3U, 8U, 2, 32, true, true));
  ASSERT_EQ(weftWeightGetArgument(weight, WeftWeightPermutation, &argument),
            WeftSuccess);
  std::array<int32_t, 3> rows = {};
  ASSERT_EQ(weftBufferRead(argument.buffer, argument.offset, rows.data(),
                           sizeof rows),
            WeftSuccess);
  EXPECT_EQ(rows, (std::array{0, 2, 4}));
}

TEST_F(Weights, AFaultIsNamed) {
  EXPECT_TRUE(refuses(load(bytes, nullptr), "name one of 'experts', 'up'"));
  EXPECT_TRUE(refuses(load(bytes, "down"), "no weight 'down'"));
  EXPECT_TRUE(
      refuses(weftWeightLoadFile(device, INPUTS "/absent", nullptr, &weight),
              "absent': can't read"));
  EXPECT_TRUE(refuses(weftWeightLoadFile(device, INPUTS, nullptr, &weight),
                      "not a regular file"));
  EXPECT_TRUE(refuses(weftWeightLoadFile(device, nullptr, nullptr, &weight),
                      "'path' is null"));
  for (size_t size = 0; size < bytes.size(); ++size)
    ASSERT_TRUE(refuses(load(bytes.substr(0, size), "up"), "truncated"));
  EXPECT_EQ(weight, nullptr);
}

TEST_F(Weights, NoFlippedBitGoesUnnoticed) {
  for (size_t place = 0; place < bytes.size(); ++place) {
    std::string damaged = bytes;
    damaged[place] = static_cast<char>(damaged[place] ^ 1 << place % 8);
    ASSERT_TRUE(load(damaged, "up") == WeftRefused ||
                load(damaged, "experts") == WeftRefused)
        << "at byte " << place;
  }
}

TEST(Packings, AreFoundInLayouts) {
  WeftPacking *packing = nullptr;
  ASSERT_EQ(weftPackingMatch("((64,2),(4,8)):((1,256),(64,512))", &packing),
            WeftSuccess);
  WeftPackingInfo info = {sizeof info};
  ASSERT_EQ(weftPackingGetInfo(packing, &info), WeftSuccess);
  EXPECT_EQ(std::tuple(info.rowsPerTile, info.columns), std::tuple(64, 4));
  weftPackingDestroy(packing);
  EXPECT_EQ(weftPackingMatch("(8,8):(1,16)", &packing), WeftSuccess);
  EXPECT_EQ(packing, nullptr);
  EXPECT_TRUE(refuses(weftPackingMatch("(8,8", &packing), "'layout'"));
}

} // namespace
