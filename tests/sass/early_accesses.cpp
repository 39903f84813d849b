// A forward dataflow analysis of what a kernel does before `griddepcontrol.wait`, which is ACQBULK.
// ptxas takes an `ld.global.nc` to read what never changes, and may move it above the wait.

#include <algorithm>
#include <optional>

#include "tests/sass/paths.h"
#include "tests/sass/sass.h"

namespace kgen::sass {
namespace {

struct Progress {
  bool has_waited = false;

  bool merge(const Progress& other) {
    const bool changes = has_waited && !other.has_waited;
    has_waited &= other.has_waited;
    return changes;
  }
};

Progress after(const Instruction& instruction, Progress progress) {
  return {progress.has_waited || (instruction.is("ACQBULK") && !instruction.is_guarded)};
}

std::optional<std::string> hazard_at(const Instruction& instruction, const Progress& before) {
  constexpr const char* kAccesses[] = {"LDG", "STG", "LD", "ST", "LDGSTS", "UBLKCP", "UTMALDG"};
  if (before.has_waited ||
      std::ranges::none_of(kAccesses, [&](const char* name) { return instruction.is(name); })) {
    return std::nullopt;
  }
  return instruction.text + " can run before the launch ahead of it has ended";
}

}  // namespace

std::vector<std::string> find_early_accesses(const Kernel& kernel) {
  return check_every_path<Progress>(kernel, after, hazard_at);
}

}  // namespace kgen::sass
