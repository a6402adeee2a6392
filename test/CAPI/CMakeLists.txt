add_executable(capi-compile compile.c)
target_compile_options(capi-compile PRIVATE -Wall -Wextra)
target_link_libraries(capi-compile PRIVATE weft-compiler)
set_target_properties(capi-compile PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
