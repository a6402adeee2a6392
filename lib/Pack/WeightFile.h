// Named weights in a safetensors file. docs/weights.md gives the format.

#ifndef WEFT_LIB_PACK_WEIGHTFILE_H
#define WEFT_LIB_PACK_WEIGHTFILE_H

#include "Pack/Safetensors.h"
#include "Pack/Weight.h"

namespace weft::pack {

/// The weight's parts are dense and on the host, and outlive `file`.
Status addWeight(Safetensors &file, const std::string &name,
                 const Weight &weight);

/// Fails if there are none.
Result<std::vector<std::string>> listWeights(const Safetensors &file);

/// Verifies its checksum. Without a name, the file must hold one weight.
Result<Weight> readWeight(const Safetensors &file,
                          std::optional<std::string> name);

} // namespace weft::pack

#endif // WEFT_LIB_PACK_WEIGHTFILE_H
