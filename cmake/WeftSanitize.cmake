# Builds everything with AddressSanitizer and UBSan. `tools/dev sanitize` passes this file as
# CMAKE_PROJECT_INCLUDE. It needs Clang.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -gline-tables-only)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

# Optimizing instrumented code is slow, and drops faulty accesses whose result is unused. This comes
# after a target's own options, so it holds for those that are otherwise always optimized.
cmake_language(DEFER CALL target_compile_options WeftOptions INTERFACE -O0)

# The sanitizers' runtime is the shared one, since libraries link with -z defs and mlir-opt has to
# preload it.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
if(NOT IS_ABSOLUTE ${sanitizer_runtime})
  message(FATAL_ERROR "Clang has no ${sanitizer_runtime} (libclang-rt-22-dev on Debian)")
endif()
cmake_path(GET sanitizer_runtime PARENT_PATH folder)
add_link_options(${sanitizers} -shared-libsan LINKER:-rpath,${folder})

# Tests give the flags to the programs that they build, and preload the runtime before any library.
list(JOIN sanitizers " " flags)
set(WEFT_SANITIZER_FLAGS "${flags} -shared-libsan -Wl,-rpath,${folder}" CACHE INTERNAL "")
set(WEFT_SANITIZER_RUNTIME ${sanitizer_runtime} CACHE INTERNAL "")

# bin/mlir-opt, which can load the instrumented plugin. Preloading is slow, so only then does it.
function(weft_add_sanitized_mlir_opt runtime)
  string(CONFIGURE [[#!/bin/sh
case "$*" in *-plugin=*) export LD_PRELOAD='@runtime@' ;; esac
exec '@LLVM_TOOLS_BINARY_DIR@/mlir-opt' "$@"
]] script @ONLY)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/mlir-opt CONTENT "${script}"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()
cmake_language(DEFER CALL weft_add_sanitized_mlir_opt ${sanitizer_runtime})

# venv/bin/python, which can load the instrumented module and sees the packages of
# Python_EXECUTABLE's virtual environment. CPython leaves memory allocated at exit, so it checks no
# leaks. LD_PRELOAD and ASAN_OPTIONS would do the same, but also to every tool that a test starts.
function(weft_add_sanitized_python)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
  file(CONFIGURE OUTPUT Python.cpp CONTENT [[
#include <Python.h>
extern "C" int __lsan_is_turned_off() { return 1; }
int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }
]])
  add_executable(sanitized-python ${PROJECT_BINARY_DIR}/Python.cpp)
  target_link_libraries(sanitized-python PRIVATE Python::Python)
  set(venv ${PROJECT_BINARY_DIR}/venv)
  set_target_properties(sanitized-python PROPERTIES
    OUTPUT_NAME python RUNTIME_OUTPUT_DIRECTORY ${venv}/bin ENABLE_EXPORTS ON)
  cmake_path(SET original NORMALIZE ${Python_EXECUTABLE}/../..)
  file(MAKE_DIRECTORY ${venv})
  foreach(entry lib pyvenv.cfg)
    file(CREATE_LINK ${original}/${entry} ${venv}/${entry} SYMBOLIC)
  endforeach()
endfunction()
cmake_language(DEFER CALL weft_add_sanitized_python)
