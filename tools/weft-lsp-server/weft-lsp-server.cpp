#include "Lsp.h"

int main(int argc, char **argv) { return weft::lspMain(argc, argv); }
