// What a compiled kernel asks of an SM, read from its PTX and from ptxas's log.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kgen::codegen::nvrtc {

struct KernelResources {
  std::string name;
  int registers = 0;    // for each thread, at launch
  int spill_bytes = 0;  // stores and loads
  int stack_bytes = 0;  // local memory for each thread, spills included
  int max_threads = 0;  // from the launch bounds; 0 without any
  // The registers that the block holds after its `setmaxnreg`s, or 0 if it has none. Each lower
  // count is taken to be that of one warpgroup, and all the others to claim more.
  int claimed_registers = 0;
};

// One for each kernel, in the order of the PTX. Throws InternalError if the log omits a kernel.
std::vector<KernelResources> read_resources(std::string_view ptx, std::string_view log);

// ptxas's C75xx lines: it serialised or patched `wgmma`s, or dropped a `setmaxnreg`.
std::vector<std::string> read_notes(std::string_view log);

}  // namespace kgen::codegen::nvrtc
