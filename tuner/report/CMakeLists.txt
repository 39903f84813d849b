kgen_library(
  SOURCES canonical_json.cpp canonical_json.h host.cpp host.h manifest.cpp manifest.h
          statistics.cpp statistics.h
  USES runtime support
  LINKS deps::llvm_adt nlohmann_json::nlohmann_json)
