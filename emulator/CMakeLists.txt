# For clients, which open the library at run time and need only emulator/extension.h.
add_library(kgen_emulator_extension INTERFACE)
target_include_directories(kgen_emulator_extension INTERFACE ${PROJECT_SOURCE_DIR})
