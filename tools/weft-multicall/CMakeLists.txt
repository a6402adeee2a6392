# One self-contained copy of MLIR serves all the tools, for machines that have none.
if(TARGET WeftCompileTool AND TARGET WeftOptTool AND TARGET WeftRunTool)
  add_executable(weft-multicall EXCLUDE_FROM_ALL weft-multicall.cpp)
  target_link_libraries(weft-multicall PRIVATE
    WeftCompileTool WeftOptTool WeftRunTool WeftMLIRStatic)
endif()
