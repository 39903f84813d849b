kgen_library(
  SOURCES arena.h defects.cpp features.cpp features.h link.cpp link.h program.cpp program.h
    program_file.cpp program_file.h shared_arena.cpp shared_arena.h
  USES support
  LINKS nlohmann_json::nlohmann_json)
