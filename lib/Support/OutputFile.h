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

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace weft {

/// Unlike `canonical`, it also follows a link to a file that is yet to be made.
inline std::filesystem::path followLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int count = 0; count < kMaxLinks; ++count) {
    std::error_code noLink;
    std::filesystem::path next = std::filesystem::read_symlink(path, noLink);
    if (noLink)
      break;
    path = path.parent_path() / next;
  }
  return path;
}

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

inline std::error_code writeAndClose(std::FILE *file, std::string_view bytes,
                                     bool sync) {
  std::error_code problem = writeAndFlush(file, bytes);
  // Some file systems have no way to sync.
  if (!problem && sync && ::fsync(::fileno(file)) != 0 && errno != EINVAL)
    problem = lastSystemError();
  if (std::fclose(file) != 0 && !problem)
    return lastSystemError();
  return problem;
}

/// As far as this user and the file system allow.
inline void copyAccess(const struct stat &old, int file) {
  bool keptGroup = ::fchown(file, old.st_uid, old.st_gid) == 0 ||
                   ::fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group gets no more than everyone had.
  mode_t mode = old.st_mode & 0777;
  ::fchmod(file, keptGroup ? mode : mode & (0707 | (mode & 07) << 3));
}

/// Writes beside `target` and renames, which is atomic within a folder. `old`
/// describes the file that is there, if any.
inline std::error_code replaceFile(const std::filesystem::path &target,
                                   const struct stat *old,
                                   std::string_view bytes) {
  namespace fs = std::filesystem;
  if (old && ::access(target.c_str(), W_OK) != 0)
    return lastSystemError();
  fs::path draft = target;
  draft.replace_filename(".weft-" + std::to_string(std::random_device()()));
  int descriptor =
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, old ? 0600 : 0666);
  if (descriptor < 0)
    return lastSystemError();
  if (old)
    copyAccess(*old, descriptor);
  std::FILE *file = ::fdopen(descriptor, "wb");
  std::error_code problem =
      file ? writeAndClose(file, bytes, /*sync=*/true) : lastSystemError();
  if (!file)
    ::close(descriptor);
  if (!problem)
    fs::rename(draft, target, problem);
  if (problem)
    ::unlink(draft.c_str());
  return problem;
}

inline std::error_code writeFile(const std::string &path,
                                 std::string_view bytes) {
  std::filesystem::path target = followLinks(path);
  struct stat old = {};
  if (::stat(path.c_str(), &old) != 0)
    return errno == ENOENT ? replaceFile(target, nullptr, bytes)
                           : lastSystemError();
  // Replacing a file that one of these is redirected to would lose the rest of
  // it.
  for (std::FILE *stream : {stdout, stderr})
    if (struct stat open = {}; ::fstat(::fileno(stream), &open) == 0 &&
                               open.st_dev == old.st_dev &&
                               open.st_ino == old.st_ino)
      return writeAndFlush(stream, bytes);
  // A link in /proc may lead to a file that has no name.
  if (std::error_code ignored;
      S_ISREG(old.st_mode) &&
      std::filesystem::equivalent(path, target, ignored))
    return replaceFile(target, &old, bytes);
  std::FILE *file = std::fopen(path.c_str(), "wb");
  return file ? writeAndClose(file, bytes, /*sync=*/false) : lastSystemError();
}

} // namespace detail

/// After a failure, a file at `path` is as it was. "-" is standard output; it
/// and other targets that are not regular files, such as /dev/null, are written
/// in place. Links are followed, and a file keeps its owner and permissions.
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

/// Reports what `std::cout` or `stdout` failed to write.
inline Status flushStandardOutput() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0)
    return {};
  return makeError("cannot write standard output");
}

} // namespace weft

#endif // WEFT_SUPPORT_OUTPUTFILE_H
