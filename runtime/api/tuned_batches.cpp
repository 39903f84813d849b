#include "runtime/api/tuned_batches.h"

#include <algorithm>
#include <utility>

#include "runtime/program/shared_arena.h"

namespace kgen::runtime::api {

TunedBatches::TunedBatches(const Context& context, std::vector<Program> programs) {
  std::ranges::sort(programs, {}, &Program::batch);
  if (programs.size() > 1) share_packed_arena(programs);
  for (Program& program : programs) loaded_.emplace_back(context, std::move(program));
}

std::vector<const LoadedProgram*> TunedBatches::all() const {
  std::vector<const LoadedProgram*> programs;
  for (const LoadedProgram& each : loaded_) programs.push_back(&each);
  return programs;
}

const LoadedProgram& TunedBatches::serving(int64_t batch) const {
  for (const LoadedProgram& each : loaded_) {
    if (each.program().batch >= batch) return each;
  }
  return largest();
}

int64_t TunedBatches::workspace_bytes(int64_t batch) const {
  int64_t bytes = serving(batch).program().workspace_bytes.at(batch);
  for (const LoadedProgram& each : loaded_) {
    const Program& program = each.program();
    if (program.batch < batch) bytes = std::max(bytes, program.workspace_bytes.at(program.batch));
  }
  return bytes;
}

Evidence TunedBatches::evidence() const {
  Evidence least = Evidence::kMeasured;
  for (const LoadedProgram& each : loaded_)
    least = std::min(least, each.program().evidence.value_or(Evidence::kEstimated));
  return least;
}

}  // namespace kgen::runtime::api
