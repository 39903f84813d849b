kgen_library(SOURCES program.cpp program.h program_file.h USES support)
