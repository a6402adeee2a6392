// weft-run as a function, so that several tools can share one program.

#ifndef WEFT_TOOLS_RUN_RUN_H
#define WEFT_TOOLS_RUN_RUN_H

namespace weft {

int runMain(int argc, char **argv);

} // namespace weft

#endif // WEFT_TOOLS_RUN_RUN_H
