add_library(kgen_sass STATIC early_accesses.cpp hazards.cpp listing.cpp paths.cpp releases.cpp)
target_link_libraries(kgen_sass PUBLIC kgen_support kgen_testing)
set_source_files_properties(listing.cpp PROPERTIES
  COMPILE_DEFINITIONS KGEN_NVDISASM="${KGEN_NVDISASM}")
set_source_files_properties(hazards.cpp PROPERTIES COMPILE_OPTIONS -O1)

kgen_test(sass_test
  SOURCES releases_test.cpp sass_test.cpp
  LINKS kgen_sass kgen_codegen_nvrtc kgen_codegen_testing)
