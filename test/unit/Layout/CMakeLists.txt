weft_unit_test(LayoutTests
  AlgebraTest.cpp
  CompositionTest.cpp
  DistributionTest.cpp
  HardwareLayoutTest.cpp
  LayoutTest.cpp
  NotationTest.cpp
  TileAccessTest.cpp
  LINK WeftLayout
)
