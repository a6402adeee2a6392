# Read before project() when pip builds Weft. It prefers the toolchain that goes with MLIR, and names
# in one message every system package that is missing.

find_program(WEFT_CLANG clang-22)
find_program(WEFT_CLANGXX clang++-22)
if(WEFT_CLANG AND WEFT_CLANGXX AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER ${WEFT_CLANG} CACHE FILEPATH "")
  set(CMAKE_CXX_COMPILER ${WEFT_CLANGXX} CACHE FILEPATH "")
  find_program(WEFT_LLD ld.lld-22)
  if(WEFT_LLD)
    set(CMAKE_MODULE_LINKER_FLAGS_INIT -fuse-ld=lld-22)
  endif()
endif()
if(NOT MLIR_DIR AND DEFINED ENV{MLIR_DIR})
  set(MLIR_DIR $ENV{MLIR_DIR} CACHE PATH "")
endif()

function(weft_check_system_packages)
  set(missing)
  # Adds `package` to `missing`, unless the find command that follows it succeeds.
  macro(require package command)
    unset(found)
    cmake_language(CALL ${command} found ${ARGN} NO_CACHE)
    if(NOT found)
      list(APPEND missing ${package})
    endif()
  endmacro()

  set(mlir /usr/lib/llvm-22/lib/cmake/mlir)
  if(MLIR_DIR)
    set(mlir ${MLIR_DIR})
  endif()
  cmake_path(SET prefix NORMALIZE ${mlir}/../../..)
  set(only NO_DEFAULT_PATH PATHS)
  require(libmlir-22-dev find_file MLIRConfig.cmake ${only} ${mlir})
  require(llvm-22-dev find_file libLLVMSupport.a ${only} ${prefix}/lib)
  require(mlir-22-tools find_file mlir-tblgen ${only} ${prefix}/bin)
  set(includes PATHS /usr/include /usr/local/include ${prefix}/include)
  require(libvulkan-dev find_file vulkan/vulkan_core.h ${includes})
  require(libzstd-dev find_file zstd.h ${includes})
  require(zlib1g-dev find_file zlib.h ${includes})
  if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    list(APPEND missing clang-22 lld-22)
  endif()
  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR
      "Building Weft needs system packages that are missing. On Debian 12, run:\n"
      "  apt-get install ${missing}\n"
      "Elsewhere, install their equivalents, set MLIR_DIR to MLIR 22.1's lib/cmake/mlir, and set "
      "CC and CXX to Clang.")
  endif()
endfunction()
weft_check_system_packages()
