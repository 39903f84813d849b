// The programs behind one handle: those of one chain, each tuned for another batch.
#pragma once

#include <deque>
#include <vector>

#include "runtime/loaded_program.h"

namespace kgen::runtime::api {

class TunedBatches {
 public:
  TunedBatches(const Context& context, std::vector<Program> programs);

  // It speaks for all, since they have the same tensors.
  const LoadedProgram& largest() const { return loaded_.back(); }
  std::vector<const LoadedProgram*> all() const;

  // The first that was tuned for at least this batch, else the largest.
  const LoadedProgram& serving(int64_t batch) const;
  int64_t workspace_bytes(int64_t batch) const;  // enough for every smaller batch too
  Evidence evidence() const;                     // the least of theirs

 private:
  std::deque<LoadedProgram> loaded_;  // by their batches
};

}  // namespace kgen::runtime::api
