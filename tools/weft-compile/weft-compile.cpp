#include "Compile.h"

int main(int argc, char **argv) { return weft::compileMain(argc, argv); }
