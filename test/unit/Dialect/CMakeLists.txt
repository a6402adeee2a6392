weft_unit_test(DialectTests
  KnownBitsTest.cpp
  MixedBitsTest.cpp
  LINK WeftTileAnalysis WeftMLIRHeaders WeftMLIR)
