# Cross-compiles the runtime for 64-bit Arm Linux with clang and lld. The target's C and C++
# libraries come from CMAKE_SYSROOT, or else from Debian's libstdc++-12-dev-arm64-cross.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)
# A program then needs only the board's C library.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++ -static-libgcc -Qunused-arguments")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld")

set(WEFT_BUILD_COMPILER OFF CACHE BOOL "")
set(WEFT_BUILD_TESTS OFF CACHE BOOL "")
