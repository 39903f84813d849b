// Runs a part of kgen's Python package, in the Python that $KGEN_PYTHON names.
#pragma once

#include <string>
#include <vector>

#include "support/process.h"

namespace kgen::tuner {

struct PythonRun {
  std::string python;
  Ending ending;
  std::string output;  // its messages go to our own stderr
};

// Calls `main` of a module, with `input` on its stdin. Throws MachineError if Python cannot start.
PythonRun run_python(const std::string& module, const std::vector<std::string>& arguments,
                     const std::string& input = "");

}  // namespace kgen::tuner
