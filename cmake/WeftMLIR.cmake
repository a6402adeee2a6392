# Finds MLIR and defines how Weft's compiler libraries are built on it.
find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)

add_library(WeftMLIRHeaders INTERFACE)
target_include_directories(WeftMLIRHeaders SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)

# Compiler libraries use only MLIR's headers. Programs link this target for its code, so that the
# same objects serve any way of linking.
add_library(WeftMLIR INTERFACE)
target_link_libraries(WeftMLIR INTERFACE MLIR LLVM)

# The same code from static archives, for programs that run where there is no MLIR. The archives are
# named by path because their imported targets depend on the shared LLVM. A linker takes only the
# members in use; leaving out the other back ends makes a use of one an error.
function(weft_add_static_mlir)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  set(other_back_ends ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM other_back_ends NVPTX)
  list(JOIN other_back_ends "|" other_back_ends)
  list(FILTER archives EXCLUDE REGEX "/libLLVM(${other_back_ends})[A-Za-z]*\\.a$")
  list(JOIN archives "," archives)
  add_library(WeftMLIRStatic INTERFACE)
  target_link_libraries(WeftMLIRStatic INTERFACE
    "$<LINK_GROUP:RESCAN,${archives}>" z zstd ${CMAKE_DL_LIBS})
  target_link_options(WeftMLIRStatic INTERFACE LINKER:--gc-sections LINKER:--as-needed)
endfunction()
weft_add_static_mlir()

# Parsing MLIR's headers is most of a file's build time, so all files share one precompiled copy.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(WeftPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(WeftPrecompiled PRIVATE WeftOptions WeftMLIRHeaders)
target_precompile_headers(WeftPrecompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/Interfaces/FunctionInterfaces.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <llvm/ADT/TypeSwitch.h>)

# All that must be built before a source file can be parsed, as by clang-tidy or an editor.
add_custom_target(weft-headers)
add_dependencies(weft-headers WeftPrecompiled)

# weft_mlir_library(NAME [SOURCES...] [LINK LIBRARIES...]): a library of the compiler.
function(weft_mlir_library name)
  weft_library(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC WeftMLIRHeaders)
  target_precompile_headers(${name} REUSE_FROM WeftPrecompiled)
endfunction()

# weft_tablegen(TARGET FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...): runs mlir-tblgen. Outputs are
# relative to the build's include folder.
function(weft_tablegen target source)
  cmake_path(ABSOLUTE_PATH source)
  set(includes ${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM includes PREPEND -I)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${PROJECT_BINARY_DIR}/include/${output})
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} ${includes} ${source}
              --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${source} DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(weft-headers ${target})
endfunction()
