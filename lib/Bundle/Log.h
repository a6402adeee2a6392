// What kernels print and assert: the log that a device writes, and the text
// that every device makes of it.

#ifndef WEFT_LIB_BUNDLE_LOG_H
#define WEFT_LIB_BUNDLE_LOG_H

#include "Bundle/Bundle.h"

namespace weft {

/// A log is 32-bit words: this header, then records. A record is the number of
/// its site, from 1, and a word for each element of each value. A 64-bit value
/// has all its low words and then all its high ones.
struct LogHeader {
  /// Words of records that have been asked for, which may be more than fit.
  uint32_t reserved = 0;
  /// Records that did not fit.
  uint32_t dropped = 0;
  /// Of the first assertion in the source that failed, the distance from the
  /// end of the sites; 0 if none did.
  uint32_t failed = 0;
  /// Set by the first block, which alone prints what is outside the tile space.
  uint32_t started = 0;
};

/// The room for records in the log of a kernel that prints.
inline constexpr int64_t kLogWords = int64_t{1} << 20;

/// Gives more than `kLogWords` for a record that no log can hold.
int64_t countRecordWords(const LogSite &site);

/// One line, with its end. `elements` has the bits of each value's elements in
/// row-major order, and those above an element's width are ignored.
std::string formatPrint(const LogSite &site,
                        std::span<const uint64_t> elements);

/// The lines of `records`, which are the log's words in use, and then one that
/// says how many were dropped, if any were.
std::string formatLog(std::span<const LogSite> sites, const LogHeader &header,
                      std::span<const uint32_t> records);

void writeToStandardOutput(std::string_view text);

Error makeAssertionError(const Signature &signature, const LogSite &site);

/// Unlike after any refusal, the kernel has run.
bool isFailedAssertion(const Error &error);

} // namespace weft

#endif // WEFT_LIB_BUNDLE_LOG_H
