// NumPy's .npy format, versions 1 to 3.

#ifndef WEFT_TOOLS_RUN_NPY_H
#define WEFT_TOOLS_RUN_NPY_H

#include "Bundle/Array.h"
#include "weft/Support/Result.h"

#include <vector>

namespace weft::run {

struct NpyType {
  /// How arrays of `type` are saved.
  static NpyType get(ElementType type);
  /// Whether a file of this type can be passed as an array of `type`.
  bool holds(ElementType type) const;
  /// NumPy's name, such as `float32`.
  std::string str() const;

  /// NumPy's letter: b, i, u, f, c or V.
  char kind = 'f';
  unsigned bytes = 4;
  bool bigEndian = false;
};

struct NpyHeader {
  NpyType type;
  bool fortranOrder = false;
  std::vector<int64_t> shape;
};

struct NpyFile {
  NpyHeader header;
  /// The elements as the file has them.
  std::string_view data;
};

Result<NpyFile> parseNpy(std::string_view bytes);

/// The bytes of a version 1 file, up to its elements.
std::string formatNpyHeader(const NpyHeader &header);

} // namespace weft::run

#endif // WEFT_TOOLS_RUN_NPY_H
