// Errors, sorted by whose they are to fix. The command line turns each kind into an exit status.
#pragma once

#include <stdexcept>
#include <string>

#include "support/format.h"

namespace kgen {

// A place in a user's file. Lines and columns count from 1; 0 stands for the whole file.
struct Location {
  std::string file;
  int line = 0;
  int column = 0;

  std::string str() const;  // "file:line:column"
  bool operator==(const Location&) const = default;
};

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The user's spec, tensors or arguments are wrong. The message names the place and the fix.
class InputError : public Error {
 public:
  using Error::Error;
  InputError(const Location& where, const std::string& message);
};

// The machine lacks something: a GPU, a driver, NVRTC, disk space. The message says how to get it.
class MachineError : public Error {
 public:
  using Error::Error;
};

// A kernel faulted, hung or gave a wrong result.
class KernelError : public Error {
 public:
  using Error::Error;
};

// A bug in kgen. The message names the broken invariant.
class InternalError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void fail_invariant(const char* file, int line, const std::string& message);

}  // namespace kgen

// KGEN_CHECK(graph.is_sorted(), "node {} is used before its definition", id);
#define KGEN_CHECK(condition, ...) ((condition) ? void() : KGEN_BUG(__VA_ARGS__))
#define KGEN_BUG(...) ::kgen::fail_invariant(__FILE__, __LINE__, ::kgen::format(__VA_ARGS__))
