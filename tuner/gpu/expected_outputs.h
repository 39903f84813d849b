// The outputs that a chain's programs must give, kept on the GPU and compared there. Only the sums
// come back, so a check costs the host the same whatever the outputs' size.
#pragma once

#include <map>
#include <string>

#include "runtime/context.h"
#include "tuner/check/compare.h"
#include "tuner/check/runner.h"

namespace kgen::tuner {

// The cubin of the kernels that compare, for a program's architecture.
const std::string& comparison_cubin(const std::string& architecture);
const char* comparison_source();

class ExpectedOutputs {
 public:
  // Takes the outputs that `operands` hold now. Both must outlive it.
  ExpectedOutputs(const runtime::Context& context, const Operands& operands,
                  const std::string& cubin);

  // Leaves out of every comparison the elements that differ from the outputs as they are now by
  // more than `limit`; see check/stability.h. This goes through the host.
  void mark_unstable(double limit);

  // Judges the outputs as they are now.
  Comparison compare(const Tolerance& tolerance) const;

 private:
  class DevicePairing;

  const runtime::Context& context_;
  const Operands& operands_;
  runtime::LoadedModule module_;
  runtime::Buffer sums_;  // of each block
  std::map<std::string, runtime::Buffer> expected_;
};

}  // namespace kgen::tuner
