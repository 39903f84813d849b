add_library(kgen_testing STATIC files.cpp)
target_link_libraries(kgen_testing PUBLIC kgen_options GTest::gmock)
target_compile_definitions(kgen_testing PRIVATE
  KGEN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KGEN_BINARY_DIR="${PROJECT_BINARY_DIR}")
