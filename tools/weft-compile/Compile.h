#ifndef WEFT_TOOLS_WEFT_COMPILE_COMPILE_H
#define WEFT_TOOLS_WEFT_COMPILE_COMPILE_H

namespace weft {

/// The whole of `weft-compile`.
int compileMain(int argc, char **argv);

} // namespace weft

#endif // WEFT_TOOLS_WEFT_COMPILE_COMPILE_H
