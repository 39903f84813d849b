kgen_library(HOT
  SOURCES npy.cpp safetensors.cpp stored_tensor.cpp stored_tensor.h tensor_files.cpp tensor_files.h
  USES runtime/program support
  LINKS nlohmann_json::nlohmann_json)
