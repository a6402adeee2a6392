weft_unit_test(ReferenceTests
  BoundsTest.cpp
  FloatFormatTest.cpp
  InterpreterTest.cpp
  MatmulTest.cpp
  LINK WeftReference WeftMLIR)
