cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C)

find_package(Weft 0.1 REQUIRED)

add_executable(compile ../../compile.c)
target_link_libraries(compile PRIVATE Weft::Compiler)

add_executable(matmul ../../../Runtime/matmul.c)
target_link_libraries(matmul PRIVATE Weft::Runtime)
