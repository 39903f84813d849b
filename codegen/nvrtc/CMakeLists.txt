kgen_library(
  SOURCES compile.cpp compile.h library.cpp library.h resources.cpp resources.h
  USES support
  LINKS deps::cuda_headers ${CMAKE_DL_LIBS})
set_source_files_properties(library.cpp PROPERTIES
  COMPILE_DEFINITIONS KGEN_CUDA_ROOT="${KGEN_NVRTC_ROOT}")
