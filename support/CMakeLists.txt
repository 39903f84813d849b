kgen_library(
  SOURCES bytes.h container.cpp container.h element_type.cpp element_type.h
          environment.h error.cpp error.h files.cpp files.h
          format.cpp format.h hash.cpp hash.h json.h json_integer.h
          memory_format.cpp memory_format.h nesting.cpp nesting.h parallel.cpp parallel.h
          process.cpp process.h quantile.cpp quantile.h spelling.cpp spelling.h text.cpp text.h
  LINKS Threads::Threads)
target_link_libraries(kgen_support PRIVATE deps::llvm_adt)
if(NOT CMAKE_BUILD_TYPE)  # they go through whole tensors
  set_source_files_properties(element_type.cpp memory_format.cpp PROPERTIES COMPILE_OPTIONS -O2
    SKIP_PRECOMPILE_HEADERS ON)
endif()
