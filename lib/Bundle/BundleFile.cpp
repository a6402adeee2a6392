#include "Bundle/BundleFile.h"

#include "Bundle/Serialization.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace weft {

Result<Bundle> readBundleFile(const char *path) {
  auto close = [](FILE *file) { (void)std::fclose(file); };
  std::unique_ptr<FILE, decltype(close)> file(std::fopen(path, "rb"));
  std::string bytes;
  std::array<char, 1 << 14> piece = {};
  // Stops early in a file that `readBundle` will refuse, which may be endless.
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(piece.data(),
                 std::fread(piece.data(), 1, piece.size(), file.get()));
    if (!hasBundleMagic(bytes) || bytes.size() > kMaxBundleBytes)
      break;
  }
  if (!file || std::ferror(file.get()) != 0)
    return makeError("can't read '", path,
                     "': ", std::generic_category().message(errno));
  Result<Bundle> bundle = readBundle(bytes);
  if (!bundle)
    return makeError("'", path, "': ", bundle.error().message);
  return bundle;
}

} // namespace weft
