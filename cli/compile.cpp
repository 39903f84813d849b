#include "cli/console.h"
#include "cli/file_guard.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "support/format.h"
#include "tuner/commands/prepare.h"

namespace kgen::cli {
namespace {

ExitStatus compile(const Arguments& arguments) {
  const std::string output_file = arguments.required(kProgramOutput);
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  FileGuard(arguments, cache_directory(arguments)).writes(output_file);
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  announce_device(arguments, setup);

  const std::vector<tuner::Choice> choices = tuner::prepare(workloads, setup, output_file);
  for (size_t i = 0; i < choices.size(); ++i) {
    console.print(arguments.has(kJson) ? emit_json(workloads[i], choices[i], {output_file})
                                       : heading(workloads, workloads[i], arguments) +
                                             kgen::format("wrote {}, to {}\n",
                                                          choice_text(choices[i]), output_file));
  }
  return kDone;
}

}  // namespace

Command compile_command() {
  return {"compile",
          "Write the program that `run` would use, for libkgen to load on this machine",
          "chain.yaml --output chain.kgen",
          Command::Specs::kOne,
          with_shared_options({kProgramOutput, kBatches, kVariant, kTimeLimit}),
          compile};
}

}  // namespace kgen::cli
