add_executable(weft-layout weft-layout.cpp)
target_link_libraries(weft-layout PRIVATE WeftLayout)
