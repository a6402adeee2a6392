#include "AddKernel.h"
#include "Heap.h"
#include "Runtime/Vulkan/DescriptorSets.h"
#include "Runtime/Vulkan/Open.h"
#include "Runtime/Vulkan/VulkanDevice.h"

#include <numeric>
#include <thread>

namespace weft::test {
namespace {

using namespace runtime;
using Values = std::vector<int32_t>;

/// The parameter says whether to stage copies, as on a discrete GPU.
class Vulkan : public testing::TestWithParam<bool> {
protected:
  void SetUp() override {
    auto opened = openVulkanDevice({.alwaysStage = GetParam()});
    if (!opened)
      GTEST_SKIP() << opened.error().message;
    device = *opened;
    queue = std::move(*device->createQueue());
  }

  std::shared_ptr<Buffer> upload(const Values &values) {
    std::shared_ptr<Buffer> buffer =
        *device->allocate(4 * values.size(), Memory::Device);
    EXPECT_TRUE(succeeds(buffer->write(0, values.data(), buffer->getSize())));
    return buffer;
  }

  Values download(Buffer &buffer) {
    Values values(buffer.getSize() / 4);
    EXPECT_TRUE(succeeds(queue->wait()));
    EXPECT_TRUE(succeeds(buffer.read(0, values.data(), buffer.getSize())));
    return values;
  }

  static Array view(const Buffer &buffer, uint64_t first, int64_t count,
                    int64_t stride = 1) {
    Array array = makeArray(4 * first, {count}, {stride}, ElementType::I32);
    EXPECT_TRUE(succeeds(buffer.place(array)));
    return array;
  }

  /// Loads `bundle` as it stands at the first call.
  Result<unsigned> add(const Array &x, const Array &y, uint32_t n,
                       Queue *other = nullptr) {
    std::call_once(loaded, [&] { program = *Program::load(device, bundle); });
    return (other ? other : queue.get())
        ->launch(
            *program, 0,
            std::array<CallArgument, 3>{x, y, Scalar{ElementType::I32, n}});
  }

  Variant &getVariant() { return bundle.kernels[0].variants[0]; }

  Bundle bundle = makeAddBundle();
  std::shared_ptr<Device> device;
  std::unique_ptr<Queue> queue;
  std::once_flag loaded;
  std::shared_ptr<Program> program;
};

INSTANTIATE_TEST_SUITE_P(Staging, Vulkan, testing::Bool());

TEST_P(Vulkan, BindsViewsAtAnyOffsetAndStride) {
  Values ramp(203);
  std::iota(ramp.begin(), ramp.end(), 0);
  auto x = upload(ramp);
  auto y = upload(Values(7, -1));
  ASSERT_TRUE(succeeds(add(view(*x, 202, 3, -67), view(*y, 1, 3, 2), 1000)));
  EXPECT_EQ(download(*y), (Values{-1, 1202, -1, 1135, -1, 1068, -1}));
}

TEST_P(Vulkan, CopiesLargeBuffersAndParts) {
  Values ramp((20 << 20) / 4);
  std::iota(ramp.begin(), ramp.end(), 0);
  auto buffer = upload(ramp);
  ramp[5] = -1;
  ASSERT_TRUE(succeeds(buffer->write(20, &ramp[5], 4)));
  EXPECT_TRUE(download(*buffer) == ramp);
  EXPECT_TRUE(failsWith(buffer->read(buffer->getSize() - 3, ramp.data(), 4),
                        "reaches outside"));
  EXPECT_NE((*device->allocate(0, Memory::Mappable))->getMapping(), nullptr);
}

TEST_P(Vulkan, OrdersLaunchesAcrossBatches) {
  auto y = upload(Values(20, 0));
  for (int step = 0; step < 6000; ++step) {
    ASSERT_TRUE(succeeds(add(view(*y, 0, 20), view(*y, 0, 20), 1)));
    if (step < 30)
      ASSERT_TRUE(succeeds(queue->submit()));
  }
  EXPECT_EQ(download(*y), Values(20, 6000));
}

TEST_P(Vulkan, ClearsWorkspacesForEachCall) {
  Operand sums{WorkspaceParameter{1}};
  getVariant().workspaces = {{0}, {Expr::extent(1, 0) * 4, true}};
  getVariant().launches = {
      makeAddLaunch(sums, sums, ScalarParameter{2}),
      makeAddLaunch(sums, Operand::argument(1), ScalarParameter{2})};
  auto y = upload(Values(1010));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 0), view(*y, 0, 5), 1)));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 0), view(*y, 5, 5), 2)));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 0), view(*y, 10, 1000), 3)));
  Values expected(1010, 6);
  std::fill_n(std::fill_n(expected.begin(), 5, 2), 5, 4);
  EXPECT_EQ(download(*y), expected);
}

TEST_P(Vulkan, SpillsWordsPastThePushConstants) {
  // With x dropped, y moves to binding 0 and the spilled words take binding 1.
  // Swapping the shader's bindings then makes it copy them to y.
  Launch launch = makeAddLaunch({BufferParameter{0}}, Operand::argument(1),
                                ValueParameter{0, 32});
  launch.parameters.erase(launch.parameters.begin());
  std::string_view decoration("\x21\0\0\0", 4);
  size_t first = launch.code.find(decoration);
  std::swap(launch.code[first + 4],
            launch.code[launch.code.find(decoration, first + 4) + 4]);
  launch.parameters.resize(1 + kPushConstantWords - 1, ValueParameter{0, 32});
  launch.parameters.insert(launch.parameters.end(),
                           {ValueParameter{int64_t{7} << 32, 64},
                            ValueParameter{-1, 8}, ScalarParameter{2}});
  getVariant().launches = {launch};
  auto y = upload(Values(6));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 0), view(*y, 0, 3), 11)));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 0), view(*y, 3, 3), 22)));
  EXPECT_EQ(download(*y), (Values{7, 255, 11, 7, 255, 22}));
}

TEST_P(Vulkan, GivesEmptyArraysAPlaceholder) {
  auto y = upload({5});
  Array nothing = makeArray(0, {0}, {1}, ElementType::I32);
  ASSERT_TRUE(succeeds(add(nothing, nothing, 3)));
  ASSERT_TRUE(succeeds(add(nothing, view(*y, 0, 1), 3)));
  EXPECT_EQ(download(*y), Values{3});
}

TEST_P(Vulkan, RecordsNothingOfARefusedCall) {
  getVariant().launches.push_back(
      makeAddLaunch(Operand::argument(0), Operand::argument(1),
                    ValueParameter{Expr::scalar(2) * 2, 32}));
  auto y = upload({5});
  EXPECT_TRUE(
      failsWith(add(view(*y, 0, 1), view(*y, 0, 1), 1 << 30),
                "'scalar(2) * 2' is 2147483648, which doesn't fit the 32-bit"));
  EXPECT_EQ(download(*y), Values{5});
}

TEST_P(Vulkan, NamesWhatTheDeviceLacks) {
  Launch &launch = getVariant().launches[0];
  launch.features = {"shaderTelepathy"};
  launch.subgroupSize = 3;
  launch.threads = launch.sharedBytes = 1 << 30;
  auto &limits = const_cast<VkPhysicalDeviceLimits &>(
      static_cast<VulkanDevice &>(*device).getLimits());
  limits.maxDescriptorSetStorageBuffers = limits.maxPerStageResources = 1;
  Status status = (*Program::load(device, bundle))->preload();
  for (const char *name :
       {"shaderTelepathy", "subgroups of 3", "maxComputeWorkGroupInvocations",
        "maxComputeSharedMemorySize", "maxDescriptorSetStorageBuffers of 2",
        "maxPerStageResources of 2"})
    EXPECT_TRUE(failsWith(status, name));
  bundle.api = Api::Cuda;
  EXPECT_TRUE(failsWith(Program::load(device, bundle), "needs a cuda device"));
}

TEST_P(Vulkan, PreloadsPastAFallbackThatTheDeviceCannotRun) {
  Variant fallback = getVariant();
  fallback.isFallback = true;
  fallback.launches[0].features = {"shaderTelepathy"};
  bundle.kernels[0].variants.push_back(fallback);
  EXPECT_TRUE(succeeds((*Program::load(device, bundle))->preload()));
  getVariant().guard = 0;
  auto y = upload({0});
  EXPECT_TRUE(failsWith(add(view(*y, 0, 1), view(*y, 0, 1), 0),
                        "shaderTelepathy; only a call past 32-bit indices"));
}

TEST_P(Vulkan, AsksTheDriverForItsFloatModes) {
  auto &vulkan = static_cast<VulkanDevice &>(*device);
  auto &driver = const_cast<runtime::VulkanDriver &>(vulkan.vk);
  static PFN_vkCreateShaderModule create = nullptr;
  static std::vector<uint32_t> code;
  create = std::exchange(
      driver.vkCreateShaderModule,
      [](VkDevice owner, const VkShaderModuleCreateInfo *info,
         const VkAllocationCallbacks *allocator, VkShaderModule *module) {
        code.assign(info->pCode, info->pCode + info->codeSize / 4);
        return create(owner, info, allocator, module);
      });
  ASSERT_TRUE(succeeds((*Program::load(device, bundle))->preload()));
  driver.vkCreateShaderModule = create;
  // The mode RoundingModeRTE, and a width.
  EXPECT_EQ(!std::ranges::search(code, std::array{4462U, 16U}).empty(),
            std::ranges::count(vulkan.getAbilities().floatControls, "rte16"));
}

TEST_P(Vulkan, RefusesArraysThatItCannotReach) {
  auto y = upload(Values(4));
  Array inside = view(*y, 0, 1);
  Array outside = view(*y, 1, 3);
  outside.shape[0] = 4;
  EXPECT_TRUE(
      failsWith(add(outside, inside, 0),
                "argument 0 ('x') reaches outside its buffer of 16 bytes"));
  Array below = makeArray(4, {3}, {-1}, ElementType::I32);
  EXPECT_TRUE(failsWith(y->place(below), "reaches outside"));
  auto foreign = *(*openVulkanDevice({}))->allocate(4, Memory::Device);
  EXPECT_TRUE(failsWith(add(view(*foreign, 0, 1), inside, 0),
                        "is not in a buffer of this device"));
}

TEST_P(Vulkan, RefusesSpansThatAShaderCannotIndex) {
  bundle.kernels[0].signature.arguments[0].type = ElementType::I8;
  auto x = device->allocate((uint64_t{1} << 31) + 1, Memory::Device);
  if (!x) {
    EXPECT_TRUE(isOutOfMemory(x.error()));
    x = device->allocate(uint64_t{1} << 28, Memory::Device);
    if (!x || device->getInfo().name.find("llvmpipe") == std::string::npos)
      return;
  }
  Array wide = makeArray(0, {2}, {static_cast<int64_t>((*x)->getSize() - 1)},
                         ElementType::I8);
  ASSERT_TRUE(succeeds((*x)->place(wide)));
  auto y = upload({0});
  EXPECT_TRUE(
      failsWith(add(wide, view(*y, 0, 1), 0), "argument 0 ('x') spans"));
}

TEST_P(Vulkan, RefusesAGridPastTheLimit) {
  getVariant().launches[0].grid[1] = int64_t{1} << 32;
  auto y = upload({0});
  EXPECT_TRUE(
      failsWith(add(view(*y, 0, 1), view(*y, 0, 1), 0), "blocks on axis 1"));
}

TEST_P(Vulkan, KeepsWhatRecordedLaunchesUse) {
  auto y = upload({0, 0});
  auto x = upload({1, 2});
  ASSERT_TRUE(succeeds(add(view(*x, 0, 2), view(*y, 0, 2), 10)));
  std::weak_ptr<Buffer> watched = std::exchange(x, nullptr);
  program.reset();
  device.reset();
  EXPECT_EQ(download(*y), (Values{11, 12}));
  EXPECT_TRUE(watched.expired());
}

TEST_P(Vulkan, RunsFromSeveralThreads) {
  auto y = upload(Values(4 * 64));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned index = 0; index < 4; ++index)
    threads.emplace_back([&, index] {
      std::unique_ptr<Queue> own = std::move(*device->createQueue());
      Queue *used = index < 2 ? queue.get() : own.get();
      Array part = view(*y, 64 * index, 64);
      for (int step = 0; step < 200; ++step) {
        EXPECT_TRUE(succeeds(add(part, part, 1, used)));
        EXPECT_TRUE(succeeds(step % 50 == 0 ? used->wait() : Status()));
      }
    });
  threads.clear();
  EXPECT_EQ(download(*y), Values(4 * 64, 200));
}

TEST_P(Vulkan, KeepsWorkspacesOfQueuesApart) {
  Operand sums{WorkspaceParameter{0}};
  getVariant().workspaces = {{Expr::extent(1, 0) * 4, true}};
  getVariant().launches = {
      makeAddLaunch(sums, sums, ScalarParameter{2}),
      makeAddLaunch(sums, Operand::argument(1), ScalarParameter{2})};
  auto y = upload(Values(100));
  std::vector<std::jthread> threads;
  threads.reserve(2);
  for (unsigned first = 0; first < 2; ++first)
    threads.emplace_back([&, first] {
      std::unique_ptr<Queue> own = std::move(*device->createQueue());
      for (unsigned index = first; index < 100; index += 2) {
        EXPECT_TRUE(succeeds(
            add(view(*y, 0, 0), view(*y, index, 1), index, own.get())));
        EXPECT_TRUE(succeeds(own->submit()));
      }
    });
  threads.clear();
  Values values = download(*y);
  for (int index = 0; index < 100; ++index)
    EXPECT_EQ(values[index], 2 * index);
}

TEST_P(Vulkan, AllocatesNoMoreThanTheDeviceAllows) {
  const_cast<Abilities &>(static_cast<VulkanDevice &>(*device).getAbilities())
      .maxAllocationBytes = 1024;
  auto refused = device->allocate(1025, Memory::Device);
  ASSERT_TRUE(failsWith(refused, "maxBufferSize of 1024"));
  EXPECT_TRUE(isOutOfMemory(refused.error()));
  EXPECT_TRUE(succeeds(device->allocate(1024, Memory::Device)));
}

TEST_P(Vulkan, LosesNoLaunchWhenMemoryRunsOut) {
  auto &vk =
      const_cast<VulkanDriver &>(static_cast<VulkanDevice &>(*device).vk);
  VulkanDriver real = vk;
  auto exhaust = [](auto &function) {
    function = [](auto...) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; };
  };
  getVariant().workspaces = {{Expr::scalar(2)}};
  auto y = upload({0});
  Array all = view(*y, 0, 1);
  ASSERT_TRUE(succeeds(add(all, all, 1)));

  exhaust(vk.vkAllocateMemory);
  EXPECT_TRUE(failsWith(add(all, all, 1000), kOutOfMemory));
  exhaust(vk.vkQueueSubmit);
  EXPECT_TRUE(failsWith(queue->wait(), kOutOfMemory));
  EXPECT_TRUE(failsWith(add(all, all, 10), kOutOfMemory));
  vk = real;
  ASSERT_TRUE(succeeds(add(all, all, 1000)));
  EXPECT_EQ(download(*y), Values{1001});
}

/// Counts what the runtime asks of the driver.
struct Calls {
  int setsAllocated = 0;
  int setsWritten = 0;
  int computeBarriers = 0;
  int transferBarriers = 0;
  int submissions = 0;
};

class VulkanCalls : public Vulkan {
protected:
  void SetUp() override {
    Vulkan::SetUp();
    if (!device)
      return;
    calls = {};
    real = getDriver();
    VulkanDriver &vk = getDriver();
    vk.vkAllocateDescriptorSets = [](auto... arguments) {
      ++calls.setsAllocated;
      return real.vkAllocateDescriptorSets(arguments...);
    };
    vk.vkUpdateDescriptorSets = [](auto... arguments) {
      ++calls.setsWritten;
      real.vkUpdateDescriptorSets(arguments...);
    };
    vk.vkQueueSubmit = [](auto... arguments) {
      ++calls.submissions;
      return real.vkQueueSubmit(arguments...);
    };
    vk.vkCmdPipelineBarrier = [](VkCommandBuffer commands,
                                 VkPipelineStageFlags before,
                                 VkPipelineStageFlags after, auto... rest) {
      calls.computeBarriers +=
          (before | after) == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? 1 : 0;
      calls.transferBarriers +=
          ((before | after) & VK_PIPELINE_STAGE_TRANSFER_BIT) != 0 ? 1 : 0;
      real.vkCmdPipelineBarrier(commands, before, after, rest...);
    };
  }

  VulkanDriver &getDriver() {
    return const_cast<VulkanDriver &>(static_cast<VulkanDevice &>(*device).vk);
  }
  void limitWork(uint64_t work) {
    const_cast<Abilities &>(static_cast<VulkanDevice &>(*device).getAbilities())
        .maxSubmittedWork = work;
  }
  /// The barriers that a launch adds before itself.
  int countBarriers(const Array &x, const Array &y) {
    int before = calls.computeBarriers;
    EXPECT_TRUE(succeeds(add(x, y, 1)));
    return calls.computeBarriers - before;
  }

  /// That of a launch on small arrays.
  static constexpr uint64_t kSmallWork = 1 << 23;
  static inline Calls calls;
  static inline VulkanDriver real;
};
INSTANTIATE_TEST_SUITE_P(Direct, VulkanCalls, testing::Values(false));

TEST_P(VulkanCalls, ReusesDescriptorSets) {
  auto x = upload({1});
  auto y = upload({0});
  for (int step = 0; step < 10; ++step) {
    ASSERT_TRUE(succeeds(add(view(*x, 0, 1), view(*y, 0, 1), 1)));
    ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*x, 0, 1), 1)));
    ASSERT_TRUE(succeeds(queue->wait()));
  }
  EXPECT_EQ(download(*x), Values{21});
  EXPECT_EQ(calls.setsAllocated, 2);
  EXPECT_EQ(calls.setsWritten, 2);
}

TEST_P(VulkanCalls, RecyclesTheSetsOfDestroyedBuffers) {
  // A driver is likely to give each of these the handle of the one before.
  for (size_t step = 0; step < DescriptorSets::kKeptSets + 20; ++step) {
    auto y = upload({7});
    ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
    ASSERT_EQ(download(*y), Values{8});
  }
  EXPECT_EQ(calls.setsAllocated, DescriptorSets::kKeptSets);
}

TEST_P(VulkanCalls, KeepsSetsThatRecordedLaunchesUse) {
  limitWork(UINT64_MAX / 2);
  constexpr size_t kCount = DescriptorSets::kKeptSets + 20;
  auto y = upload(Values(64 * kCount));
  for (size_t step = 0; step < kCount; ++step)
    ASSERT_TRUE(
        succeeds(add(view(*y, 64 * step, 64), view(*y, 64 * step, 64), 1)));
  EXPECT_TRUE(download(*y) == Values(64 * kCount, 1));
}

TEST_P(VulkanCalls, WaitsOnlyForConflictingLaunches) {
  auto all = upload(Values(5 * 64));
  auto part = [&](int number) { return view(*all, 64 * number, 64); };
  countBarriers(part(0), part(1));
  EXPECT_EQ(countBarriers(part(0), part(2)), 0) << "a read after a read";
  EXPECT_EQ(countBarriers(part(1), part(3)), 1) << "a read after a write";
  EXPECT_EQ(countBarriers(part(2), part(4)), 0) << "an ordered write";
  EXPECT_EQ(countBarriers(part(0), part(1)), 1) << "a write after a read";
  EXPECT_EQ(countBarriers(part(4), part(1)), 1) << "a write after a write";
  EXPECT_EQ(countBarriers(view(*all, 127, 64), part(3)), 1) << "one element";
  EXPECT_EQ(download(*all)[3 * 64], 4);
  EXPECT_EQ(calls.transferBarriers, 0);
}

TEST_P(VulkanCalls, OrdersAProgramByWhatEachLaunchWrites) {
  // Two chains read one temporary and go back and forth between two more each.
  constexpr int kSteps = 150;
  auto temporary = [](unsigned number) {
    return Operand{WorkspaceParameter{number}};
  };
  getVariant().workspaces.assign(5, {Expr::extent(1, 0) * 4});
  std::vector<Launch> &launches = getVariant().launches;
  auto append = [&](const Operand &from, const Operand &to) {
    launches.push_back(makeAddLaunch(from, to, ScalarParameter{2}));
    launches.back().sameCodeAs = 0;
  };
  launches = {
      makeAddLaunch(Operand::argument(0), temporary(4), ScalarParameter{2})};
  for (int step = 0; step < kSteps; ++step)
    for (unsigned chain : {0, 2})
      append(temporary(step == 0 ? 4 : chain + (step + 1) % 2),
             temporary(chain + step % 2));
  append(temporary(3), Operand::argument(1));
  auto y = upload(Values(100, 5));
  for (int call = 0; call < 2; ++call)
    ASSERT_TRUE(succeeds(add(view(*y, 0, 100), view(*y, 0, 100), 1)));
  EXPECT_EQ(download(*y), Values(100, 5 + 2 * (kSteps + 2)));
  // The second call is recorded, with sets of its own and a barrier before it.
  EXPECT_EQ(calls.computeBarriers, 2 * (kSteps + 2) + 1);
  EXPECT_EQ(calls.setsWritten, 2 * 8);
}

TEST_P(VulkanCalls, ClearsNoWorkspaceThatIsEmpty) {
  getVariant().workspaces = {{0, true}};
  auto y = upload({0});
  ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
  EXPECT_EQ(download(*y), Values{1});
  EXPECT_EQ(calls.transferBarriers, 0);
}

TEST_P(VulkanCalls, SubmitsShortLaunchesTogetherWhileTheDeviceIsBusy) {
  limitWork(32 * 4 * kSmallWork);
  auto y = upload({0});
  auto countSubmissions = [&](int launches) {
    int before = calls.submissions;
    for (int step = 0; step < launches; ++step) {
      EXPECT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
      EXPECT_TRUE(succeeds(queue->submitUnlessBusy()));
    }
    return calls.submissions - before;
  };
  getDriver().vkGetFenceStatus = [](auto...) { return VK_NOT_READY; };
  EXPECT_EQ(countSubmissions(2), 2);
  EXPECT_EQ(countSubmissions(9), 2);
  getDriver().vkGetFenceStatus = [](auto...) { return VK_SUCCESS; };
  EXPECT_EQ(countSubmissions(3), 3);
  EXPECT_EQ(download(*y), Values{14});
}

TEST_P(VulkanCalls, SpreadsALongCallOverSubmissions) {
  limitWork(4 * kSmallWork);
  getVariant().launches.assign(10, makeAddLaunch(Operand::argument(1),
                                                 Operand::argument(1),
                                                 ScalarParameter{2}));
  auto y = upload({0});
  ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
  // The second fails, and the next wait goes on from there.
  getDriver().vkQueueSubmit = [](auto... arguments) {
    return ++calls.submissions == 2 ? VK_ERROR_OUT_OF_HOST_MEMORY
                                    : real.vkQueueSubmit(arguments...);
  };
  EXPECT_TRUE(failsWith(queue->wait(), kOutOfMemory));
  EXPECT_EQ(download(*y), Values{10});
  EXPECT_EQ(calls.submissions, 3 + 1);
}

TEST_P(VulkanCalls, DividesTheGridOfALongLaunch) {
  if (!static_cast<VulkanDevice &>(*device).canSplitGrids())
    GTEST_SKIP() << "the device has Vulkan 1.0";
  limitWork(kSmallWork / 7 + 1);
  auto y = upload(Values(3001));
  ASSERT_TRUE(succeeds(add(view(*y, 0, 3001), view(*y, 0, 3001), 1)));
  EXPECT_TRUE(download(*y) == Values(3001, 1));
  EXPECT_EQ(calls.submissions, 7);
}

TEST_P(VulkanCalls, RecoversFromALostDeviceByOpeningItAgain) {
  auto y = upload({0});
  ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
  getDriver().vkWaitForFences = [](auto... arguments) {
    real.vkWaitForFences(arguments...);
    return VK_ERROR_DEVICE_LOST;
  };
  EXPECT_TRUE(failsWith(queue->wait(), kDeviceLost));
  getDriver() = real;
  // None may pass for a success, as if the results were there.
  EXPECT_TRUE(failsWith(queue->wait(), kDeviceLost));
  EXPECT_TRUE(failsWith((*device->createQueue())->submit(), kDeviceLost));
  EXPECT_TRUE(failsWith(add(view(*y, 0, 1), view(*y, 0, 1), 1), kDeviceLost));
  EXPECT_TRUE(failsWith(device->allocate(4, Memory::Device), kDeviceLost));

  std::weak_ptr<Device> lost = device;
  y.reset();
  SetUp();
  program = *Program::load(device, bundle);
  EXPECT_TRUE(lost.expired());
  y = upload({1});
  ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 1)));
  EXPECT_EQ(download(*y), Values{2});
}

/// For what is slow, and has nothing to do with staging.
class VulkanOnce : public Vulkan {};
INSTANTIATE_TEST_SUITE_P(Direct, VulkanOnce, testing::Values(false));

TEST_P(VulkanOnce, LeaksNothingOverManyLaunches) {
  auto y = upload({0});
  Array all = view(*y, 0, 1);
  // The least that a launch could leak is one allocation of 32 bytes.
  EXPECT_LT(measureGrowth([&](int count) {
              ASSERT_TRUE(add(all, all, 1));
              ASSERT_TRUE(count % 500 != 0 || queue->wait());
            }),
            100000);
  EXPECT_EQ(download(*y), Values{102000});
}

TEST_P(Vulkan, RunsAtTheSubgroupSizeThatItReports) {
  getVariant().launches[0].subgroupSize = device->getInfo().subgroupSize;
  auto y = upload({5});
  ASSERT_TRUE(succeeds(add(view(*y, 0, 1), view(*y, 0, 1), 2)));
  EXPECT_EQ(download(*y), Values{7});
}

TEST_P(Vulkan, TimesLaunches) {
  auto y = upload(Values(4096));
  EXPECT_TRUE(failsWith(queue->stopTimer(), "not started"));
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(succeeds(queue->startTimer()));
    ASSERT_TRUE(succeeds(add(view(*y, 0, 4096), view(*y, 0, 4096), 1)));
    Result<double> seconds = queue->stopTimer();
    ASSERT_TRUE(succeeds(seconds));
    EXPECT_GT(*seconds, 0);
  }
}

TEST_P(Vulkan, PicksADeviceByIndexOrName) {
  const std::string &name = device->getInfo().name;
  EXPECT_EQ((*openVulkanDevice({name.substr(1)}))->getInfo().name, name);
  EXPECT_TRUE(succeeds(openDevice("vulkan:0")));
  EXPECT_TRUE(failsWith(openDevice("vulkan:99"), name));
  EXPECT_TRUE(failsWith(openDevice("vulkan:x"), "unknown device"));
}

} // namespace
} // namespace weft::test
