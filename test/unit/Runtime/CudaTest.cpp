#include "../Bundle/TestSupport.h"
#include "Bundle/Log.h"
#include "FakeCuda.h"
#include "Heap.h"
#include "Runtime/Cuda/Open.h"

#include <thread>

namespace weft::test {
namespace {

using namespace runtime;
using Log = std::vector<std::string>;
using Words = std::vector<uint64_t>;

class Cuda : public testing::Test {
protected:
  Cuda() {
    Launch launch{"entry",
                  "general",
                  384,
                  {min(Expr::extent(0, 0), Expr::smCount()), 2, 1},
                  200000};
    Signature signature{"kernel",
                        {declareArray("x", 2, false, ElementType::BF16),
                         {"n", ElementType::I16}}};
    bundle = {
        "sm_90a", Api::Cuda, 90, 90, {{signature, {{.launches = {launch}}}}}};
    fake.log.clear();
  }

  Variant &getVariant() { return bundle.kernels[0].variants.back(); }

  void setParameters(const std::vector<Parameter> &parameters) {
    getVariant().launches[0].parameters = parameters;
    fake.parameterCount = parameters.size();
  }

  /// Loads `bundle` as it stands at the first call.
  Result<unsigned> launch(uint64_t address, const std::vector<int64_t> &shape,
                          ScratchAllocator *scratch = nullptr) {
    if (!program)
      program = *Program::load(device, bundle);
    std::array<CallArgument, 2> call = {
        makeArray(address, shape, {}, ElementType::BF16),
        Scalar{ElementType::I16, UINT64_MAX}};
    return (*device->adoptCudaStream(&stream))
        ->launch(*program, 0, call, scratch);
  }

  FakeCuda fake;
  std::shared_ptr<Device> device = *openCudaDevice(0, &fake.driver);
  Bundle bundle;
  std::shared_ptr<Program> program;
  int stream = 0;
};

TEST_F(Cuda, PassesGeometryAndParameters) {
  setParameters({BufferParameter{0}, ScalarParameter{1},
                 ValueParameter{Expr::scalar(1) * 2, 32},
                 ValueParameter{Expr::stride(0, 0), 64}});
  ASSERT_TRUE(succeeds(launch(0x7000, {1000, int64_t{1} << 33})));
  const FakeCuda::Launched &launched = fake.launches.at(0);
  EXPECT_EQ(launched.grid, (std::array<unsigned, 3>{132, 2, 1}));
  EXPECT_EQ(launched.threads, 384U);
  EXPECT_EQ(launched.sharedBytes, 200000U);
  EXPECT_EQ(fake.sharedBytesAllowed, 200000);
  EXPECT_EQ(launched.stream, &stream);
  EXPECT_EQ(launched.parameters,
            (Words{0x7000, 0xffff, 0xfffffffe, uint64_t{1} << 33}));
}

TEST_F(Cuda, LoadsEachVariantOnceWhenItIsNeeded) {
  Variant aligned = getVariant();
  aligned.guard = le(16, Expr::alignment(0));
  aligned.launches[0].code = "aligned";
  bundle.kernels[0].variants.insert(bundle.kernels[0].variants.begin(),
                                    aligned);
  EXPECT_EQ(*launch(0x7002, {4, 4}), 1U);
  EXPECT_EQ(*launch(0x7002, {0, 4}), 1U);
  ASSERT_TRUE(succeeds(program->preload()));
  EXPECT_EQ(*launch(0x7000, {4, 4}), 0U);
  EXPECT_EQ(fake.log,
            (Log{"load general", "launch", "load aligned", "launch"}));
}

TEST_F(Cuda, OrdersWorkspacesOnACapturingStream) {
  getVariant().workspaces = {{100}, {Expr::extent(0, 0) * 4, true}};
  setParameters({WorkspaceParameter{0}, WorkspaceParameter{1}});
  fake.capturing = true;
  ASSERT_TRUE(succeeds(launch(0x7000, {100, 8})));
  EXPECT_EQ(fake.log, (Log{"load general", "allocate 768", "clear 512",
                           "launch", "free"}));
  EXPECT_EQ(fake.launches[0].parameters[1] - fake.launches[0].parameters[0],
            256U);

  fake.outOfMemory = true;
  EXPECT_TRUE(isOutOfMemory(launch(0x7000, {100, 8}).error()));
  EXPECT_TRUE(isOutOfMemory(device->allocate(1, Memory::Device).error()));
  fake.outOfMemory = false;
  EXPECT_TRUE(succeeds(launch(0x7000, {100, 8})));
}

TEST_F(Cuda, AllocatesNothingForEmptyWorkspaces) {
  getVariant().workspaces = {{Expr::extent(0, 1) - 8, true}};
  setParameters({WorkspaceParameter{0}});
  ASSERT_TRUE(succeeds(launch(0x7000, {100, 8})));
  EXPECT_EQ(fake.log, (Log{"load general", "launch"}));
  EXPECT_NE(fake.launches[0].parameters[0], 0U);
}

TEST_F(Cuda, SharesCountersOnlyBetweenOrderedLaunches) {
  getVariant().workspaces = {
      {.bytes = Expr::extent(0, 1), .zeroed = true, .isLeftZeroed = true}};
  setParameters({WorkspaceParameter{0}});
  auto getCounters = [&](int64_t bytes = 512) {
    fake.log.clear();
    EXPECT_TRUE(succeeds(launch(0x7000, {1, bytes})));
    return fake.launches.back().parameters[0];
  };
  auto isCleared = [&] { return fake.log.size() == 4; };
  uint64_t ofStream = getCounters();
  EXPECT_EQ(getCounters(), ofStream);
  EXPECT_EQ(fake.log, (Log{"allocate 512", "launch", "free"}));
  EXPECT_NE(getCounters(8192), ofStream);
  EXPECT_TRUE(isCleared());

  std::array<CallArgument, 2> call = {
      makeArray(0x7000, {1, 512}, {}, ElementType::BF16),
      Scalar{ElementType::I16, 0}};
  ASSERT_TRUE(
      succeeds((*device->adoptCudaStream(nullptr))->launch(*program, 0, call)));
  std::set<uint64_t> blocks = {ofStream, fake.launches.back().parameters[0]};

  // Each graph has its own until none is left, and later ones clear theirs.
  fake.capturing = true;
  for (fake.capture = 1; fake.capture < 1023; ++fake.capture) {
    uint64_t ofGraph = getCounters();
    ASSERT_EQ(getCounters(), ofGraph);
    ASSERT_FALSE(isCleared());
    blocks.insert(ofGraph);
  }
  EXPECT_EQ(blocks.size(), 1024U);
  EXPECT_FALSE(blocks.contains(getCounters()));
  EXPECT_TRUE(isCleared());
  fake.heldByGraphs.clear();
  EXPECT_TRUE(blocks.contains(getCounters()));
  fake.capturing = false;
  EXPECT_EQ(getCounters(), ofStream);
}

TEST_F(Cuda, TakesWorkspacesFromTheCaller) {
  struct : ScratchAllocator {
    Result<uint64_t> allocate(uint64_t bytes) override {
      return 0x900000 + bytes;
    }
  } scratch;
  getVariant().workspaces = {{100}};
  setParameters({WorkspaceParameter{0}});
  ASSERT_TRUE(succeeds(launch(0x7000, {1, 1}, &scratch)));
  EXPECT_EQ(fake.log, (Log{"load general", "launch"}));
  EXPECT_EQ(fake.launches[0].parameters, Words{0x900100});
}

TEST_F(Cuda, EncodesTensorMapsOfAnyExtents) {
  setParameters({TensorMapParameter{0,
                                    {Expr::extent(0, 1), Expr::extent(0, 0)},
                                    {Expr::stride(0, 0) * 2},
                                    {64, 128},
                                    128,
                                    2}});
  ASSERT_TRUE(succeeds(launch(0x7000, {100, 72})));
  EXPECT_EQ(fake.launches.back().parameters, Words{0x7000});
  EXPECT_EQ(fake.maps.back().type, 1);
  EXPECT_EQ(fake.maps.back().swizzle, 3);
  EXPECT_EQ(fake.maps.back().extents, (Words{72, 100}));
  EXPECT_EQ(fake.maps.back().strides, Words{144});

  ASSERT_TRUE(succeeds(launch(0x7000, {1, 17})));
  EXPECT_EQ(fake.maps.back().strides, Words{48});

  ASSERT_TRUE(succeeds(launch(0, {100, 0})));
  EXPECT_EQ(fake.maps.back().extents, (Words{1, 1}));
  EXPECT_TRUE(fake.live.contains(fake.launches.back().parameters[0]));

  EXPECT_TRUE(failsWith(
      launch(0x7000, {2, 17}),
      "(extents [17, 2], byte strides [34], box [64, 128], swizzle 128"));
}

TEST_F(Cuda, MapsWorkspacesByTheirOwnElements) {
  getVariant().workspaces = {{0}, {Expr::extent(0, 1) * 64}};
  setParameters(
      {WorkspaceParameter{1}, TensorMapParameter{1,
                                                 {16, Expr::extent(0, 1)},
                                                 {64},
                                                 {16, 8},
                                                 0,
                                                 4,
                                                 ArrayKind::Workspace}});
  for (uint64_t rows : {5, 0}) {
    ASSERT_TRUE(succeeds(launch(0x7000, {1, static_cast<int64_t>(rows)})));
    EXPECT_EQ(fake.launches.back().parameters[1],
              fake.launches.back().parameters[0]);
    EXPECT_EQ(fake.maps.back().type, 2);
    EXPECT_EQ(fake.maps.back().extents[1], std::max<uint64_t>(rows, 1));
  }
}

TEST_F(Cuda, UploadsConstantsOnce) {
  std::string bias(300, 'b'), weights(1024, 'w');
  bundle.constants = {{bias}, {weights}};
  setParameters({ConstantParameter{0},
                 TensorMapParameter{
                     1, {16, 16}, {64}, {16, 8}, 0, 4, ArrayKind::Constant}});
  ASSERT_TRUE(succeeds(launch(0x7000, {1, 1})));
  Words first = fake.launches.back().parameters;
  EXPECT_TRUE(fake.live.contains(first[0]));
  EXPECT_EQ(first[1] - first[0], 512U);

  fake.log.clear();
  ASSERT_TRUE(succeeds(launch(0x7000, {1, 1})));
  EXPECT_EQ(fake.log, Log{"launch"});
  EXPECT_EQ(fake.launches.back().parameters, first);
}

TEST_F(Cuda, LaunchesWholeClusters) {
  static_assert(sizeof(cu::LaunchAttribute) == 72 &&
                sizeof(cu::LaunchConfig) == 56);
  getVariant().launches[0].clusterBlocks = Expr::extent(0, 1);
  EXPECT_TRUE(failsWith(launch(0x7000, {5, 2}), "not whole clusters of 2"));
  EXPECT_TRUE(failsWith(launch(0x7000, {9, 9}), "9 blocks, not from 1 to 8"));
  ASSERT_TRUE(succeeds(launch(0x7000, {6, 2})));
  const FakeCuda::Launched &launched = fake.launches.at(0);
  EXPECT_EQ(launched.grid, (std::array<unsigned, 3>{6, 2, 1}));
  EXPECT_EQ(launched.cluster, (std::array<unsigned, 3>{2, 1, 1}));
  EXPECT_EQ(launched.sharedBytes, 200000U);
  EXPECT_FALSE(launched.early);
}

TEST_F(Cuda, GivesEarlyBlocksAnSmEachIfThatFillsMost) {
  getVariant().launches[0].startsEarly = true;
  getVariant().launches[0].sharedBytes = 40000;
  getVariant().launches.push_back(getVariant().launches[0]);
  auto countShared = [&](int64_t blocks) {
    EXPECT_TRUE(succeeds(launch(0x7000, {blocks, 1})));
    return fake.launches.back().sharedBytes;
  };
  EXPECT_GT(2 * countShared(64), fake.sharedBytes);
  EXPECT_EQ(fake.launches.front().sharedBytes, 40000U);
  EXPECT_LE(countShared(64), fake.sharedBytesAllowed);
  EXPECT_EQ(countShared(67), 40000U);
  EXPECT_EQ(countShared(16), 40000U);
}

TEST_F(Cuda, StartsEarlyWhereAGraphAllows) {
  getVariant().launches[0].startsEarly = true;
  auto startsEarly = [&](bool capturing) {
    program.reset();
    fake.capturing = capturing;
    EXPECT_TRUE(succeeds(launch(0x7000, {1, 1})));
    return fake.launches.back().early;
  };
  EXPECT_TRUE(startsEarly(true));
  getVariant().workspaces = {{4, true}};
  EXPECT_FALSE(startsEarly(true));
  EXPECT_TRUE(startsEarly(false));

  getVariant().workspaces.clear();
  fake.driverVersion = 12020;
  std::shared_ptr<Device> owner = device;
  device = *adoptCudaContext(reinterpret_cast<void *>(*fake.live.begin()),
                             &fake.driver);
  EXPECT_FALSE(startsEarly(true));
  EXPECT_TRUE(startsEarly(false));
  program.reset();
  device = owner;
}

TEST_F(Cuda, StartsEarlyOnWatchedArraysOnlyAfterAKnownLaunch) {
  getVariant().launches[0].startsEarly = true;
  bundle.kernels[0].signature.arguments[1] =
      declareArray("out", 2, true, ElementType::BF16);
  program = *Program::load(device, bundle);
  std::unique_ptr<Queue> queue = std::move(*device->adoptCudaStream(&stream));
  ArgumentSet watched;
  watched.insert(0);
  auto startsEarly = [&](uint64_t weight, uint64_t out) {
    std::array<CallArgument, 2> call = {
        makeArray(weight, {4, 4}, {}, ElementType::BF16),
        makeArray(out, {4, 4}, {}, ElementType::BF16)};
    EXPECT_TRUE(succeeds(queue->launch(*program, 0, call, nullptr, watched)));
    return fake.launches.back().early;
  };
  EXPECT_FALSE(startsEarly(0x7000, 0x8000));
  EXPECT_FALSE(startsEarly(0x7000, 0x8000));

  fake.capturing = true;
  EXPECT_FALSE(startsEarly(0x7000, 0x8000));
  EXPECT_TRUE(startsEarly(0x7000, 0x9000));
  // The launch before wrote this weight.
  EXPECT_FALSE(startsEarly(0x9010, 0x8000));
  EXPECT_TRUE(startsEarly(0x9010, 0x8000));
  // Another library's work is in between.
  ++fake.capturedNodes;
  EXPECT_FALSE(startsEarly(0x7000, 0x8000));
  EXPECT_TRUE(startsEarly(0x7000, 0x8000));
}

TEST_F(Cuda, ReadsEachLogBeforeFreeingIt) {
  getVariant().workspaces = {
      {1024, true, {{true, "first"}, {false, "x", {{ElementType::I32}}}}},
      {1024, true, {{true, "later"}, {false, "y", {{ElementType::I32}}}}}};
  fake.memory = {2, 0, 2, 0, 2, 7};
  testing::internal::CaptureStdout();
  Result<unsigned> failed = launch(0x7000, {1, 1});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "x 7\ny 7\n");
  ASSERT_TRUE(failsWith(failed, "kernel 'kernel': first"));
  EXPECT_TRUE(isFailedAssertion(failed.error()));
  EXPECT_EQ(fake.log,
            (Log{"load general", "allocate 2048", "clear 1024", "clear 1024",
                 "launch", "read 16", "read 8", "read 16", "read 8", "free"}));

  fake.memory.clear();
  EXPECT_TRUE(succeeds(launch(0x7000, {1, 1})));
  fake.log.clear();
  fake.capturing = true;
  EXPECT_TRUE(failsWith(launch(0x7000, {1, 1}), "CUDA graph is captured"));
  EXPECT_TRUE(fake.log.empty());
}

TEST_F(Cuda, StartsNothingOfARefusedCall) {
  getVariant().launches.push_back(getVariant().launches[0]);
  getVariant().launches[1].grid[1] = Expr::extent(0, 1);
  EXPECT_TRUE(
      failsWith(launch(0x7000, {1, 65536}), "limit of 65535 blocks on axis 1"));
  EXPECT_TRUE(fake.launches.empty());
  ASSERT_TRUE(succeeds(launch(0x7000, {1, 65535})));
  EXPECT_EQ(fake.launches.at(0).grid[1], 2U);
  EXPECT_EQ(fake.launches.at(1).grid[1], 65535U);
}

TEST_F(Cuda, FreesNothingUnderARunningLaunch) {
  std::unique_ptr<Queue> queue = std::move(*device->createQueue());
  std::array<CallArgument, 2> call = {
      makeArray(0x7000, {1, 1}, {}, ElementType::BF16),
      Scalar{ElementType::I16, 0}};
  auto expectWaitBefore = [&](auto &object) {
    program = *Program::load(device, bundle);
    ASSERT_TRUE(succeeds(queue->launch(*program, 0, call)));
    EXPECT_EQ(fake.busyStreams.size(), 1U);
    object.reset();
    EXPECT_TRUE(fake.busyStreams.empty());
  };
  std::shared_ptr<Buffer> buffer = *device->allocate(2, Memory::Device);
  expectWaitBefore(buffer);
  expectWaitBefore(program);
  expectWaitBefore(queue);
}

TEST_F(Cuda, RunsFromSeveralThreads) {
  getVariant().workspaces = {{100, true}};
  setParameters({BufferParameter{0}, ScalarParameter{1}});
  program = *Program::load(device, bundle);
  std::unique_ptr<Queue> shared = std::move(*device->createQueue());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint64_t index = 1; index <= 4; ++index)
    threads.emplace_back([&, index] {
      std::array<CallArgument, 2> call = {
          makeArray(index << 12, {1, 1}, {}, ElementType::BF16),
          Scalar{ElementType::I16, index}};
      for (int step = 0; step < 250; ++step) {
        std::unique_ptr<Queue> own = std::move(*device->createQueue());
        EXPECT_TRUE(succeeds(own->launch(*program, 0, call)));
        EXPECT_TRUE(succeeds(shared->launch(*program, 0, call)));
      }
      EXPECT_TRUE(FakeCuda::contexts.empty());
    });
  threads.clear();
  EXPECT_EQ(std::ranges::count(fake.log, "load general"), 1);
  EXPECT_EQ(fake.launches.size(), 2000U);
  for (const FakeCuda::Launched &launched : fake.launches)
    ASSERT_EQ(launched.parameters[0], launched.parameters[1] << 12);
}

TEST_F(Cuda, LoadsAgainAfterRunningOutOfMemory) {
  getVariant().workspaces = {{100}};
  fake.outOfMemory = true;
  EXPECT_TRUE(isOutOfMemory(launch(0x7000, {1, 1}).error()));
  EXPECT_TRUE(isOutOfMemory(device->createQueue().error()));
  fake.outOfMemory = false;
  ASSERT_TRUE(succeeds(program->preload()));
  // This time, it is the pool that can't be made.
  fake.outOfMemory = true;
  EXPECT_TRUE(isOutOfMemory(launch(0x7000, {1, 1}).error()));
  fake.outOfMemory = false;
  EXPECT_TRUE(succeeds(launch(0x7000, {1, 1})));
  EXPECT_EQ(fake.launches.size(), 1U);
}

TEST_F(Cuda, ReturnsWhatAFailedWorkspaceTook) {
  getVariant().workspaces = {{100}};
  ASSERT_TRUE(succeeds(launch(0x7000, {1, 1})));
  EXPECT_EQ(std::ranges::count(fake.log, "trim"), 0);
  fake.outOfMemory = true;
  EXPECT_TRUE(isOutOfMemory(launch(0x7000, {1, 1}).error()));
  EXPECT_EQ(fake.log.back(), "trim");
}

TEST_F(Cuda, LeaksNothingOverManyLaunches) {
  getVariant().workspaces = {{100, true}};
  EXPECT_LT(measureGrowth([&](int) {
              ASSERT_TRUE(launch(0x7000, {4, 4}));
              fake.log.clear();
              fake.launches.clear();
            }),
            10000);
}

TEST_F(Cuda, SaysWhyCodeCannotLoad) {
  Launch &code = getVariant().launches[0];
  auto preload = [&] { return (*Program::load(device, bundle))->preload(); };
  code.threads = 1024;
  EXPECT_TRUE(failsWith(preload(), "needs 1024 threads in a block"));
  code.code = "bad";
  EXPECT_TRUE(
      failsWith(preload(), "CUDA_ERROR_FAKE (a fake error)\nline 1; fatal"));
  code.sharedBytes = 1 << 20;
  EXPECT_TRUE(failsWith(preload(), "needs 1048576 bytes of shared memory"));
}

TEST_F(Cuda, DescribesItselfAsATarget) {
  auto describe = [&](int computeCapability, int sharedKiB) {
    fake.computeCapability = computeCapability;
    fake.sharedBytes = sharedKiB << 10;
    auto *context = reinterpret_cast<void *>(*fake.live.begin());
    return (*adoptCudaContext(context, &fake.driver))->getInfo().target;
  };
  EXPECT_EQ(describe(80, 163), "sm_80");
  EXPECT_EQ(describe(80, 99), "sm_80+max_shared_bytes=101376");
  EXPECT_EQ(describe(86, 99), "sm_86");
  EXPECT_EQ(describe(87, 163), "sm_86+max_shared_bytes=166912");
  EXPECT_EQ(describe(89, 99), "sm_89");
  EXPECT_EQ(describe(90, 99), "sm_90a+max_shared_bytes=101376");
  EXPECT_EQ(describe(103, 227), "sm_100");
  EXPECT_EQ(describe(121, 99), "sm_120");
  EXPECT_EQ(describe(150, 64), "sm_120+max_shared_bytes=65536");
  setenv("WEFT_CUDA_TARGET", "sm_86", 1);
  EXPECT_EQ(describe(90, 227), "sm_86");
  unsetenv("WEFT_CUDA_TARGET");
}

TEST_F(Cuda, GivesTheRegistersThatTheDriverUsed) {
  auto uses = (*Program::load(device, bundle))->getRegisterUse(0, 0);
  ASSERT_TRUE(uses && uses->size() == 1);
  EXPECT_EQ(uses->front().registers, 168);
  EXPECT_EQ(uses->front().localBytes, 24);
}

TEST_F(Cuda, ChecksTheComputeCapability) {
  EXPECT_EQ(getDefaultTarget(device->getInfo()), "sm_90a");
  EXPECT_TRUE(failsWith(openCudaDevice(1, &fake.driver), "no CUDA device 1"));
  fake.computeCapability = 100;
  auto newer = *adoptCudaContext(reinterpret_cast<void *>(*fake.live.begin()),
                                 &fake.driver);
  EXPECT_TRUE(failsWith(
      Program::load(newer, bundle),
      "needs compute capability 9.0, but 'G' has 10.0; compile for sm_100"));
  bundle.maxComputeCapability.reset();
  EXPECT_TRUE(succeeds(Program::load(newer, bundle)));
}

} // namespace
} // namespace weft::test
