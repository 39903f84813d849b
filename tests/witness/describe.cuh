// How the host code of a CUDA witness tells the tests how to launch its kernel.
#pragma once

#include <cstring>

struct Geometry {
  int threads;
  int shared_bytes;
};

template <class Argument>
int copy_out(void* bytes, const Argument& argument) {
  std::memcpy(bytes, &argument, sizeof argument);
  return sizeof argument;
}
