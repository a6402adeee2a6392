# The part that needs no MLIR. It fills and compares large arrays, so it is always optimized.
weft_library(WeftRunSupport
  Arguments.cpp
  DeviceRun.cpp
  HostArray.cpp
  Npy.cpp
  Options.cpp
  Values.cpp
  LINK WeftPack WeftRuntime WeftMLIRHeaders)
target_compile_options(WeftRunSupport PRIVATE -O2)

weft_mlir_library(WeftRunTool Input.cpp Run.cpp LINK WeftRunSupport WeftCompiler WeftReference)

add_executable(weft-run weft-run.cpp)
target_link_libraries(weft-run PRIVATE WeftRunTool WeftMLIR)
