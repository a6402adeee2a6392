weft_unit_test(PackTests
  CApiTest.cpp
  InterleaveTest.cpp
  JsonTest.cpp
  LINK WeftPack weft-runtime)
target_compile_definitions(PackTests PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
