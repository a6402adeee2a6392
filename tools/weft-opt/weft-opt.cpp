#include "Opt.h"

int main(int argc, char **argv) { return weft::optMain(argc, argv); }
