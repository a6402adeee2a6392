weft_mlir_library(WeftLspTool Lsp.cpp LINK WeftCompiler)

add_executable(weft-lsp-server weft-lsp-server.cpp)
target_link_libraries(weft-lsp-server PRIVATE WeftLspTool WeftMLIR)
