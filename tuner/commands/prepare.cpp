#include "tuner/commands/prepare.h"

#include <algorithm>
#include <utility>

#include "runtime/program/program_file.h"
#include "tuner/first_use.h"

namespace kgen::tuner {

std::vector<Choice> prepare(std::span<const Workload> workloads, const Setup& setup,
                            const std::filesystem::path& file) {
  std::vector<Choice> choices;
  std::vector<runtime::Program> programs;
  for (const Workload& workload : workloads) {
    Choice choice = choose_program(workload, setup, Keep::kFirstChoices);
    runtime::Evidence evidence = runtime::Evidence::kEstimated;
    if (setup.device.is_gpu()) {
      choice = prove_on_gpu(std::move(choice), workload.graph.batch, workload, setup);
      evidence = runtime::Evidence::kChecked;
    }
    choice.program.evidence = std::max(evidence, choice.evidence());
    programs.push_back(choice.program);
    choices.push_back(std::move(choice));
  }
  runtime::write_program_file(file, programs);
  return choices;
}

}  // namespace kgen::tuner
