kgen_test(emulator_test
  SOURCES
    harness.cpp
    cluster_test.cpp
    counter_test.cpp
    cuda_source_test.cpp
    dependent_launch_test.cpp
    driver_test.cpp
    entry_point_test.cpp
    graph_test.cpp
    half_test.cpp
    hazard_test.cpp
    im2col_test.cpp
    instruction_test.cpp
    pipeline_test.cpp
    tensor_core_test.cpp
    tensor_map_test.cpp
  LINKS kgen_emulator kgen_codegen_nvrtc deps::cuda_headers)

# The narrower vector code, which a host with AVX-512 would otherwise never run.
foreach(level baseline avx2)
  add_test(NAME emulator_test.${level}
    COMMAND emulator_test --gtest_filter=Instructions.*:Halves.*:TensorCore.*:Pipeline.*)
  set_tests_properties(emulator_test.${level} PROPERTIES ENVIRONMENT KGEN_EMULATOR_SIMD=${level})
endforeach()
