#include "Target/NvidiaTargets.h"

namespace weft {

constexpr int64_t kKiB = 1024;

static Target makeNvidia(std::string name, int64_t computeCapability,
                         int64_t sharedBytes) {
  return {.name = std::move(name),
          .computeCapability = computeCapability,
          .subgroupSize = 32,
          .maxThreads = 1024,
          .preferredThreads = 128,
          .maxGridWidth = INT32_MAX,
          .maxGridHeight = 65535,
          .registersPerThread = 255,
          .registersPerBlock = 65536,
          .indexBits = 64,
          .maxSharedBytes = sharedBytes,
          .sharedBanks = 32,
          .cheapShuffles = true,
          .asyncCopies = true,
          .matrixReads = true,
          .matrixInstructions = {"mma.sync.f32.f16", "mma.sync.f32.bf16",
                                 "mma.sync.f16.f16", "mma.sync.s32.s8",
                                 "mma.sync.f32.tf32"}};
}

Target makeAmpere() { return makeNvidia("sm_80", 80, 163 * kKiB); }

Target makeAda() { return makeNvidia("sm_89", 89, 99 * kKiB); }

Target makeHopper() {
  Target target = makeNvidia("sm_90a", 90, 227 * kKiB);
  target.architectureSpecific = true;
  target.bulkCopies = true;
  target.matrixWrites = true;
  target.earlyLaunches = true;
  target.maxClusterBlocks = 8;
  target.matrixInstructions.insert(target.matrixInstructions.begin(),
                                   {"wgmma.f32.f16", "wgmma.f32.bf16",
                                    "wgmma.f32.e4m3", "wgmma.f32.e5m2",
                                    "wgmma.s32.s8"});
  return target;
}

} // namespace weft
