// Writes a tool's output whole or not at all.

#ifndef WEFT_SUPPORT_OUTPUTFILE_H
#define WEFT_SUPPORT_OUTPUTFILE_H

#include "weft/Support/Result.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

namespace weft {
namespace detail {

inline std::error_code lastSystemError() {
  return {errno, std::generic_category()};
}

inline std::error_code writeAndFlush(std::FILE *file, std::string_view bytes) {
  bool written = bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(),
                                              file) == bytes.size();
  return written && std::fflush(file) == 0 ? std::error_code()
                                           : lastSystemError();
}

inline std::error_code writeAndClose(std::FILE *file, std::string_view bytes) {
  std::error_code problem = writeAndFlush(file, bytes);
  if (std::fclose(file) != 0 && !problem)
    return lastSystemError();
  return problem;
}

/// Writes beside `target` and renames, which is atomic within a folder.
inline std::error_code replaceFile(const std::filesystem::path &target,
                                   std::string_view bytes) {
  namespace fs = std::filesystem;
  fs::path draft = target;
  draft.replace_filename(".weft-" + std::to_string(std::random_device()()));
  std::FILE *file = std::fopen(draft.c_str(), "wbx");
  if (!file)
    return lastSystemError();
  std::error_code ignored;
  if (fs::file_status old = fs::status(target, ignored); fs::exists(old))
    fs::permissions(draft, old.permissions(), ignored);
  std::error_code problem = writeAndClose(file, bytes);
  if (!problem)
    fs::rename(draft, target, problem);
  if (problem)
    fs::remove(draft, ignored);
  return problem;
}

inline std::error_code writeFile(const std::string &path,
                                 std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code problem;
  fs::file_status status = fs::status(path, problem);
  if (!fs::exists(status))
    return replaceFile(path, bytes);
  if (fs::is_regular_file(status)) {
    // Replace what a symbolic link points to, not the link.
    fs::path target = fs::canonical(path, problem);
    if (!problem)
      return replaceFile(target, bytes);
  }
  std::FILE *file = std::fopen(path.c_str(), "wb");
  return file ? writeAndClose(file, bytes) : lastSystemError();
}

} // namespace detail

/// After a failure, a file at `path` is as it was. "-" is standard output; it
/// and other targets that are not regular files, such as /dev/null, are written
/// in place.
inline Status writeFileAtomically(const std::string &path,
                                  std::string_view bytes) {
  bool toStdout = path == "-";
  std::error_code problem = toStdout ? detail::writeAndFlush(stdout, bytes)
                                     : detail::writeFile(path, bytes);
  if (!problem)
    return {};
  return makeError("cannot write ",
                   toStdout ? "standard output" : "'" + path + "'", ": ",
                   problem.message());
}

} // namespace weft

#endif // WEFT_SUPPORT_OUTPUTFILE_H
