// The safetensors container: the header's length in 8 bytes, the header in
// JSON, and then each tensor, dense and little-endian, with no gaps.

#ifndef WEFT_LIB_PACK_SAFETENSORS_H
#define WEFT_LIB_PACK_SAFETENSORS_H

#include "Bundle/Array.h"

#include <map>

namespace weft::pack {

/// Its arrays are dense, on the host, and may be misaligned.
struct Safetensors {
  /// The arrays point into `file`. Those of a type or rank that Weft lacks are
  /// left out.
  static Result<Safetensors> read(std::string_view file);

  /// The file is `header` and then each of `bodies`.
  struct Pieces {
    std::string header;
    std::vector<std::string_view> bodies;
  };
  Pieces layOut() const;

  std::map<std::string, std::string> metadata;
  std::map<std::string, Array> tensors;
};

/// Of a dense array on the host.
std::string_view getBytes(const Array &array);

} // namespace weft::pack

#endif // WEFT_LIB_PACK_SAFETENSORS_H
