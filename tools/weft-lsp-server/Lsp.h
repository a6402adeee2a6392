#ifndef WEFT_TOOLS_WEFT_LSP_SERVER_LSP_H
#define WEFT_TOOLS_WEFT_LSP_SERVER_LSP_H

namespace weft {

/// The whole of `weft-lsp-server`.
int lspMain(int argc, char **argv);

} // namespace weft

#endif // WEFT_TOOLS_WEFT_LSP_SERVER_LSP_H
