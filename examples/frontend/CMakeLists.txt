# A compiler of its own, built against an installed Weft:
#   cmake -S examples/frontend -B out -DCMAKE_PREFIX_PATH=/opt/weft && cmake --build out
cmake_minimum_required(VERSION 3.25)
project(Polynomial LANGUAGES CXX)

find_package(Weft 0.1 REQUIRED)

add_executable(polynomial Polynomial.cpp)
target_link_libraries(polynomial PRIVATE Weft::MLIR)
