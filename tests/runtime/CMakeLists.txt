add_library(recording_driver MODULE recording_driver.cpp)
target_link_libraries(recording_driver PRIVATE kgen_options deps::cuda_headers)
set_target_properties(recording_driver PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

kgen_test(runtime_test
  SOURCES cache_test.cpp emulator_test.cpp gpu_test.cpp program_test.cpp sample.cpp
          tensor_files_test.cpp
  LINKS kgen_runtime kgen_runtime_tensor_io
  DEPENDS kgen_emulator recording_driver)
set_source_files_properties(gpu_test.cpp PROPERTIES
  COMPILE_DEFINITIONS KGEN_RECORDING_DRIVER="$<TARGET_FILE:recording_driver>")

add_executable(cache_hit ../../bench/cache_hit.cpp)
target_link_libraries(cache_hit PRIVATE kgen_runtime)
set_target_properties(cache_hit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
