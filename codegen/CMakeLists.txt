# A folder may use only those before it. plain/ and tensor/ know nothing of each other.
foreach(folder nvrtc device base fusion kernel plain tensor attention)
  add_subdirectory(${folder})
endforeach()

kgen_library(
  SOURCES
    build.cpp build.h
    footprint.cpp footprint.h
    merge_binds.cpp merge_binds.h
    prologues.cpp prologues.h
    recipe.cpp recipe.h
    variants.cpp variants.h
  USES codegen/attention codegen/base codegen/device codegen/fusion codegen/kernel codegen/nvrtc codegen/plain
    codegen/tensor hardware ir runtime/program support
  LINKS nlohmann_json::nlohmann_json)
