add_executable(weft-profile weft-profile.cpp MadeUpCall.cpp)
target_link_libraries(weft-profile PRIVATE WeftRuntime)
