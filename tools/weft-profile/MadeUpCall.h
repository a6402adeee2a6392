// Arguments of given shapes for a call that is only timed.

#ifndef WEFT_TOOLS_PROFILE_MADEUPCALL_H
#define WEFT_TOOLS_PROFILE_MADEUPCALL_H

#include "Runtime/Device.h"

namespace weft::profile {

struct MadeUpCall {
  /// A word is a shape such as `64x32` for an array, which is then dense or
  /// packed as `signature` asks, or a number for a scalar.
  static Result<MadeUpCall> create(runtime::Device &device,
                                   const Signature &signature,
                                   std::span<const std::string> words);

  std::vector<CallArgument> arguments;
  std::vector<std::shared_ptr<runtime::Buffer>> buffers;
};

} // namespace weft::profile

#endif // WEFT_TOOLS_PROFILE_MADEUPCALL_H
