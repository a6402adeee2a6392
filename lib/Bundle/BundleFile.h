// Bundles on disk.

#ifndef WEFT_LIB_BUNDLE_BUNDLEFILE_H
#define WEFT_LIB_BUNDLE_BUNDLEFILE_H

#include "Bundle/Bundle.h"

namespace weft {

/// `readBundle` on a file, whose path an error names.
Result<Bundle> readBundleFile(const char *path);

} // namespace weft

#endif // WEFT_LIB_BUNDLE_BUNDLEFILE_H
