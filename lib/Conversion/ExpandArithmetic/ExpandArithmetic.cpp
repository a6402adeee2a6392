#include "Conversion/ExpandArithmetic/ExpandArithmetic.h"
