add_subdirectory(unit)
if(WEFT_BUILD_COMPILER)
  add_subdirectory(CAPI)
endif()
