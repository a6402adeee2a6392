# Settings that every Weft target shares.
add_library(WeftOptions INTERFACE)
target_include_directories(WeftOptions INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
target_compile_options(WeftOptions INTERFACE
  -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
  -ffunction-sections -fdata-sections)
target_compile_definitions(WeftOptions INTERFACE WEFT_VERSION="${PROJECT_VERSION}")

# weft_library(NAME [SOURCES...] [LINK LIBRARIES...]): a library that needs no LLVM. Without
# SOURCES it is all of the current folder.
function(weft_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  if(NOT ARG_UNPARSED_ARGUMENTS)
    file(GLOB_RECURSE ARG_UNPARSED_ARGUMENTS CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC WeftOptions ${ARG_LINK})
endfunction()
