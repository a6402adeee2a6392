weft_mlir_library(WeftOptTool Opt.cpp LINK WeftCompiler)

add_executable(weft-opt weft-opt.cpp)
target_link_libraries(weft-opt PRIVATE WeftOptTool WeftMLIR)
