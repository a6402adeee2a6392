# A folder may include only those above it, and the compiler's never include Runtime.
add_subdirectory(Layout)
add_subdirectory(Bundle)
add_subdirectory(Pack)
add_subdirectory(Runtime)

if(WEFT_BUILD_COMPILER)
  add_subdirectory(Target)
  add_subdirectory(Dialect/Tile)
  add_subdirectory(Conversion)
  add_subdirectory(Reference)
  add_subdirectory(Compiler)
  add_subdirectory(CAPI)
endif()
