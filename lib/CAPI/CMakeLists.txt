weft_mlir_library(WeftCAPI
  Compiler.cpp
  Dialect.cpp
  Recovery.cpp
  LINK WeftCompiler WeftTileDialect)

# libweft-compiler.so. libMLIR.so has no C API, so this library carries MLIR's as well as Weft's.
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(weft-compiler SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)
target_link_libraries(weft-compiler PRIVATE
  "$<LINK_LIBRARY:WHOLE_ARCHIVE,WeftCAPI,${LLVM_LIBRARY_DIR}/libMLIRCAPIIR.a>" WeftMLIR)
target_include_directories(weft-compiler INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(weft-compiler SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(weft-compiler PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
set_target_properties(weft-compiler PROPERTIES SOVERSION 0 LINK_DEPENDS ${exports})
