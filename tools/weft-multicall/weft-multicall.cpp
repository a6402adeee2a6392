// Acts as the tool whose name it is called by.

#include <cstdio>
#include <string_view>

namespace weft {
int compileMain(int argc, char **argv);
int optMain(int argc, char **argv);
int runMain(int argc, char **argv);
} // namespace weft

int main(int argc, char **argv) {
  std::string_view path = argc > 0 ? argv[0] : "";
  if (path.ends_with("weft-compile"))
    return weft::compileMain(argc, argv);
  if (path.ends_with("weft-opt"))
    return weft::optMain(argc, argv);
  if (path.ends_with("weft-run"))
    return weft::runMain(argc, argv);
  std::fputs("error: call this program through a link named weft-compile, "
             "weft-opt or weft-run\n",
             stderr);
  return 1;
}
