#ifndef WEFT_TOOLS_WEFT_OPT_OPT_H
#define WEFT_TOOLS_WEFT_OPT_OPT_H

namespace weft {

/// The whole of `weft-opt`.
int optMain(int argc, char **argv);

} // namespace weft

#endif // WEFT_TOOLS_WEFT_OPT_OPT_H
