# libkgen.so, and the package that installs it.
set(sources boundary.cpp boundary.h device.cpp handles.h program.cpp select.cpp select.h
  tensors.cpp tensors.h tuned_batches.cpp tuned_batches.h weights.cpp)
kgen_check_layering("${sources}" "runtime;runtime/program;runtime/tensor_io;support")

add_library(kgen_api SHARED ${sources})
add_library(kgen::kgen ALIAS kgen_api)
target_link_libraries(kgen_api PRIVATE kgen_runtime kgen_runtime_tensor_io)
target_include_directories(kgen_api PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_options(kgen_api PRIVATE $<$<CONFIG:>:-O2>)
set_source_files_properties(boundary.cpp PROPERTIES
  COMPILE_DEFINITIONS KGEN_VERSION="${PROJECT_VERSION}")

# The soname changes only if kgen.h breaks its promise to grow and never change.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(kgen_api PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(kgen_api PROPERTIES
  OUTPUT_NAME kgen EXPORT_NAME kgen SOVERSION 1 LINK_DEPENDS ${exports})
