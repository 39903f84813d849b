# What `cmake --install` writes. The command and libkgen.so find the emulator by its place beside
# them, so the folders are always bin, lib and include, and the whole can be moved.
include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/kgen)
install(TARGETS kgen_api EXPORT kgen LIBRARY DESTINATION lib)
install(TARGETS kgen kgen_emulator RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY runtime/api/include/ DESTINATION include)
install(EXPORT kgen NAMESPACE kgen:: FILE kgenConfig.cmake DESTINATION ${package_dir})

write_basic_package_version_file(kgenConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kgenConfigVersion.cmake DESTINATION ${package_dir})

configure_file(cmake/kgen.pc.in kgen.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kgen.pc DESTINATION lib/pkgconfig)
