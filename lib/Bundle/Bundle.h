// A bundle is a launch plan: with it, a caller passes only arrays and scalars.

#ifndef WEFT_LIB_BUNDLE_BUNDLE_H
#define WEFT_LIB_BUNDLE_BUNDLE_H

#include "Bundle/ElementType.h"
#include "Bundle/Expr.h"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace weft {

/// An argument of a kernel, as the caller sees it.
struct Argument {
  std::string name;
  ElementType type = ElementType::F32;
  bool isArray = false;
  /// For each dimension, the extent that the kernel fixes, if any.
  std::vector<std::optional<int64_t>> shape;
  /// Likewise, in elements.
  std::vector<std::optional<int64_t>> strides;
  /// The array must be dense and row-major.
  bool rowMajor = false;
  bool read = false;
  bool written = false;
  /// Arguments that may be the identical view although one is written. Both
  /// sides list each other.
  std::vector<unsigned> inPlaceWith;
  /// The array must have this packing; without one, it must have none.
  std::optional<Interleave> packing;
  /// Unsigned integers of the type's width serve too: the source's type has no
  /// sign, and nothing that reads the array treats it as signed.
  bool takesUnsigned = false;
};

/// A condition on the arguments; a launch that breaks it is refused.
struct Requirement {
  Expr condition;
  std::string message;
};

/// What a call must satisfy on any device.
struct Signature {
  std::string name;
  std::vector<Argument> arguments;
  std::vector<Requirement> requirements;
  /// Of the last call that met the requirements. Not part of the file.
  mutable uint64_t lastAcceptedForm = 0;
};

/// The address of an array's first element, or its storage buffer.
struct BufferParameter {
  unsigned argument;
};

/// Scratch memory that lives for one call.
struct WorkspaceParameter {
  unsigned workspace;
};

/// One of the bundle's constants, which is only read.
struct ConstantParameter {
  unsigned constant;
};

/// The bits of a scalar argument.
struct ScalarParameter {
  unsigned argument;
};

/// A signed integer computed on the host. One that doesn't fit is an error.
struct ValueParameter {
  Expr value;
  unsigned bits;
};

enum class ArrayKind : uint8_t { Argument, Workspace, Constant };

/// A tiled CUDA tensor map that fills with zeros out of bounds. Dimensions run
/// from the contiguous one outwards.
struct TensorMapParameter {
  /// Or the number of a workspace or a constant, as `kind` says.
  unsigned argument;
  std::vector<Expr> extents;
  /// In bytes, for every dimension but the first.
  std::vector<Expr> strides;
  std::vector<uint32_t> box;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes = 0;
  /// Of what extents and boxes count, which in a packed array are words.
  uint32_t elementBytes = 1;
  ArrayKind kind = ArrayKind::Argument;
};

using Parameter =
    std::variant<BufferParameter, WorkspaceParameter, ScalarParameter,
                 ValueParameter, TensorMapParameter, ConstantParameter>;

/// Vulkan guarantees this many bytes of push constants.
inline constexpr unsigned kPushConstantWords = 32;

/// One dispatch. On CUDA, `parameters` are the entry's, in order.
///
/// On Vulkan, buffers, workspaces and constants take bindings 0, 1, ... of set
/// 0, in order. Scalars and values are packed in order into 32-bit words:
/// narrower ones are zero-extended, and 64-bit ones take two words, the low one
/// first. The first `kPushConstantWords` words are push constants; any others
/// fill one more storage buffer, at the next binding.
struct Launch {
  std::string entry;
  /// PTX text, or SPIR-V words as little-endian bytes.
  std::string code;
  uint32_t threads = 1;
  /// A launch with no blocks is skipped.
  std::array<Expr, 3> grid = {1, 1, 1};
  /// Dynamic on CUDA; on Vulkan, what the shader declares.
  uint32_t sharedBytes = 0;
  std::vector<Parameter> parameters;
  /// Vulkan features by their member names, such as `shaderFloat16`.
  std::vector<std::string> features;
  /// The subgroup size that the code relies on, or 0 if it is right for any.
  uint32_t subgroupSize = 0;
  /// On CUDA, this many neighbours along the grid's first axis form a cluster.
  Expr clusterBlocks = 1;
  /// On CUDA, it may start while the launch before it still runs, because the
  /// code waits for that one itself.
  bool startsEarly = false;
  /// On Vulkan, buffers and workspaces take no binding. Each is two words: the
  /// device address at which its binding would start.
  bool takesAddresses = false;
  /// On Vulkan, if not 0: a block may suspend itself, and saves this many bytes
  /// when it does. One more binding, the last, holds a `ResumeHeader` and then
  /// each dispatched block's state, which starts as zeros.
  uint32_t stateBytes = 0;
  /// An earlier launch of the variant, which has this one's `code`. Both have
  /// the same kinds of parameters.
  std::optional<uint32_t> sameCodeAs;
};

/// The runtime dispatches a row of the grid a part at a time, and repeats each
/// dispatch until no block suspends itself.
struct ResumeHeader {
  /// The place in the grid of the dispatch's first block.
  std::array<uint32_t, 3> origin = {};
  uint32_t isSuspended = 0;
};

/// A `tile.print`, or an assertion that the device checks.
struct LogSite {
  struct Value {
    ElementType type;
    std::vector<int64_t> shape;
  };
  bool isAssertion = false;
  std::string text;
  std::vector<Value> values;
};

struct Workspace {
  Expr bytes;
  /// Cleared before each call's first launch.
  bool zeroed = false;
  /// If there are any, the workspace is a log that the runtime reads
  /// afterwards.
  std::vector<LogSite> logSites;
  /// It is `zeroed`, and each launch leaves it all zeros. Launches that are
  /// ordered may then share memory that is cleared only once.
  bool isLeftZeroed = false;
};

/// Some elements of an argument, a workspace or a constant.
struct Subarray {
  ArrayKind kind = ArrayKind::Argument;
  unsigned number = 0;
  ElementType type = ElementType::F32;
  /// In elements, from the first of the whole.
  Expr offset;
  std::vector<Expr> extents;
  std::vector<Expr> strides;
};

/// An i64 or an array that the host computes once for each call. If an
/// expression fails, it is 0 or empty.
struct Local {
  /// Unless there is an array.
  Expr value;
  std::optional<Subarray> array;
};

struct Variant {
  /// The guard in words, such as `a row-major, b column-major`.
  std::string description;
  Expr guard = 1;
  std::vector<Workspace> workspaces;
  std::vector<Launch> launches;
  /// It takes the calls that are too large for the other variants. A device
  /// that can't run it still runs those.
  bool isFallback = false;
  /// They are numbered after the signature's arguments. Later locals, the
  /// workspaces and the launches read them as they read those.
  std::vector<Local> locals;
};

struct Kernel {
  Signature signature;
  /// A call runs the first whose guard holds.
  std::vector<Variant> variants;
};

enum class Api : uint8_t { Cuda, Vulkan };

/// The elements of an array, such as a model's weight, in row-major order.
struct Constant {
  std::string_view bytes;
};

struct Bundle {
  /// The target's name, such as `sm_90a`.
  std::string target;
  Api api = Api::Cuda;
  /// CUDA devices that can run the code, as 10 * major + minor.
  uint32_t minComputeCapability = 0;
  std::optional<uint32_t> maxComputeCapability;
  std::vector<Kernel> kernels;
  /// The portable kernels as MLIR bytecode, for the CPU reference.
  std::string source;
  std::vector<Constant> constants;
  /// Owns the constants' bytes, unless whoever made the bundle does.
  std::shared_ptr<const void> storage;
};

} // namespace weft

#endif // WEFT_LIB_BUNDLE_BUNDLE_H
