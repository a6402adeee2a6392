#include "Conversion/TileToSPIRV/TileToSPIRV.h"
