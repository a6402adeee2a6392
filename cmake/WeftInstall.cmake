# What `cmake --install` installs: the libraries, their headers, the tools, and a package for
# find_package(Weft).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(targets weft-runtime weft-layout weft-profile)
set(headers include/weft-c/Runtime.h include/weft-c/Weights.h)
set_target_properties(weft-runtime PROPERTIES EXPORT_NAME Runtime)
if(WEFT_BUILD_COMPILER)
  list(APPEND targets weft-compiler weft-mlir weft-compile weft-lsp-server weft-opt weft-run)
  list(APPEND headers include/weft-c/Compiler.h include/weft-c/Dialect.h
    include/weft-c/Experimental.h)
  set_target_properties(weft-compiler PROPERTIES EXPORT_NAME Compiler)
  set_target_properties(weft-mlir PROPERTIES EXPORT_NAME MLIR)
  # A frontend builds only portable ops.
  install(DIRECTORY include/weft ${PROJECT_BINARY_DIR}/include/weft DESTINATION include
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc REGEX "/(Cooperative|Scheduled|Thread)Ops" EXCLUDE)
endif()
# They find libMLIR.so where the build did.
set_target_properties(${targets} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ${targets} EXPORT Weft)
install(FILES ${headers} DESTINATION include/weft-c)

set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/Weft)
install(EXPORT Weft NAMESPACE Weft:: FILE WeftConfig.cmake DESTINATION ${folder})
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/WeftConfigVersion.cmake DESTINATION ${folder})
