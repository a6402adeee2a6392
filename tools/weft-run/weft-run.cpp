#include "Run.h"

int main(int argc, char **argv) { return weft::runMain(argc, argv); }
