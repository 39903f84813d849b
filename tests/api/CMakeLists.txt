set(recording_driver_path KGEN_RECORDING_DRIVER="$<TARGET_FILE:recording_driver>")

kgen_test(api_test
  SOURCES api_test.cpp layout.c load_test.cpp ../runtime/sample.cpp threads_test.cpp
  LINKS kgen::kgen kgen_runtime kgen_runtime_tensor_io
  DEPENDS kgen_emulator recording_driver)
target_compile_definitions(api_test PRIVATE ${recording_driver_path})
set_source_files_properties(layout.c PROPERTIES COMPILE_OPTIONS "-std=c99;-pedantic-errors"
  SKIP_PRECOMPILE_HEADERS ON)

add_test(NAME Package.BuildsAndRunsTheExample
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_example.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
    ${PROJECT_SOURCE_DIR}/docs/example)
set_tests_properties(Package.BuildsAndRunsTheExample PROPERTIES
  ENVIRONMENT "LDFLAGS=${KGEN_SANITIZERS}")

add_test(NAME Package.ServesTheFirstRelease
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_release.sh ${PROJECT_BINARY_DIR}
    ${PROJECT_SOURCE_DIR}/../shared)
# That release's caller frees none of its handles.
set_tests_properties(Package.ServesTheFirstRelease PROPERTIES
  ENVIRONMENT "LDFLAGS=${KGEN_SANITIZERS};LSAN_OPTIONS=detect_leaks=0" SKIP_RETURN_CODE 77)

# Here too, for the compiler's warnings and the linter.
add_library(example OBJECT ../../docs/example/from_cache.c ../../docs/example/from_file.cpp
  ../../docs/example/serve.cpp)
target_link_libraries(example PRIVATE kgen_options kgen::kgen)

add_executable(overhead ../../bench/overhead.cpp)
target_link_libraries(overhead PRIVATE kgen_options kgen::kgen deps::cuda_headers ${CMAKE_DL_LIBS})
target_compile_definitions(overhead PRIVATE ${recording_driver_path})
target_compile_options(overhead PRIVATE -O2)
set_target_properties(overhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(overhead recording_driver)
add_test(NAME Package.OverheadBenchmarkRuns
  COMMAND overhead ${PROJECT_SOURCE_DIR}/tests/runtime/data/version1.kgen)
set_tests_properties(Package.OverheadBenchmarkRuns PROPERTIES PASS_REGULAR_EXPRESSION "each kernel")

# An instrumented library is neither small nor self-contained, and takes no second sanitizer.
if(KGEN_SANITIZERS)
  return()
endif()

add_test(NAME Package.IsSmallAndSelfContained
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_library.sh $<TARGET_FILE:kgen_api>
    ${PROJECT_SOURCE_DIR}/runtime/api/include/kgen.h)

# The test of threads again, with all that they share compiled for ThreadSanitizer. The test builds
# it, so that everyday builds do without.
get_target_property(shared_code kgen_api SOURCES)
list(TRANSFORM shared_code PREPEND api/)
list(APPEND shared_code context.cpp driver.cpp loaded_program.cpp program/program.cpp)
list(TRANSFORM shared_code PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
add_executable(threads_tsan EXCLUDE_FROM_ALL threads_test.cpp ../runtime/sample.cpp ${shared_code})
target_include_directories(threads_tsan PRIVATE ${PROJECT_SOURCE_DIR}/runtime/api/include)
target_compile_definitions(threads_tsan PRIVATE ${recording_driver_path} KGEN_VERSION="")
target_compile_options(threads_tsan PRIVATE -fsanitize=thread -g1)
target_link_options(threads_tsan PRIVATE -fsanitize=thread)
target_link_libraries(threads_tsan PRIVATE kgen_testing GTest::gtest_main kgen_runtime
  kgen_runtime_tensor_io)
add_dependencies(threads_tsan kgen_emulator recording_driver)
# Where libkgen.so is, since its code looks for the emulator beside itself.
set_target_properties(threads_tsan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_test(NAME Threads.BuildForThreadSanitizer
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target threads_tsan)
add_test(NAME Threads.AreCleanUnderThreadSanitizer
  COMMAND ${PROJECT_SOURCE_DIR}/tests/testing/run_sanitized.sh $<TARGET_FILE:threads_tsan>)
set_tests_properties(Threads.BuildForThreadSanitizer PROPERTIES
  LABELS slow FIXTURES_SETUP tsan RUN_SERIAL ON)
set_tests_properties(Threads.AreCleanUnderThreadSanitizer PROPERTIES
  LABELS slow FIXTURES_REQUIRED tsan)
