weft_mlir_library(WeftCompileTool Compile.cpp LINK WeftCompiler)

add_executable(weft-compile weft-compile.cpp)
target_link_libraries(weft-compile PRIVATE WeftCompileTool WeftMLIR)
