kgen_library(
  SOURCES defects.cpp program.cpp program.h program_file.cpp program_file.h
  USES support
  LINKS nlohmann_json::nlohmann_json)
