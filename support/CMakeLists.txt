kgen_library(
  SOURCES error.cpp error.h format.cpp format.h parallel.cpp parallel.h
  LINKS Threads::Threads)
