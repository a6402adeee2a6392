weft_unit_test(LayoutTests
  AlgebraTest.cpp
  CompositionTest.cpp
  LayoutTest.cpp
  NotationTest.cpp
  LINK WeftLayout
)
