weft_unit_test(BundleTests
  CallCheckTest.cpp
  ExprTest.cpp
  LogTest.cpp
  OverlapTest.cpp
  SerializationTest.cpp
  LINK WeftBundle)
target_compile_definitions(BundleTests PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
