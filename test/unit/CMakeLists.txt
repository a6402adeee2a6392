find_package(GTest REQUIRED)

# weft_unit_test(NAME SOURCES... [LINK LIBRARIES...]): a GoogleTest program, which lit runs.
function(weft_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE WeftOptions GTest::gtest_main ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
endfunction()

add_subdirectory(Layout)
add_subdirectory(Bundle)
add_subdirectory(Pack)
add_subdirectory(Runtime)
if(WEFT_BUILD_COMPILER)
  add_subdirectory(Dialect)
  add_subdirectory(Reference)
  add_subdirectory(CAPI)
endif()
