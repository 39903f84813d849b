#include "tuner/run.h"

#include "cli/console.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "support/format.h"

namespace kgen::cli {
namespace {

constexpr Option kTensors{"tensors", "FILE...",
                          "the inputs and weights, as FILE.safetensors or NAME=FILE.npy"};
constexpr Option kOutput{"output", "FILE", "the .safetensors file for the outputs"};

std::string summary(const tuner::RunResult& result, const std::string& output_file) {
  const auto tensor_text = [](const tuner::HostTensor& tensor) {
    return tensor.name + " " + runtime::shape_text(tensor.shape);
  };
  return kgen::format("ran {}\nwrote {} to {}\n",
                      result.choice ? choice_text(*result.choice) : "the fp64 reference",
                      join(result.outputs, ", ", tensor_text), output_file);
}

ExitStatus run(const Arguments& arguments) {
  arguments.required(kTensors);
  const std::string output_file = arguments.required(kOutput);
  const tuner::Workload workload = load_workloads(arguments).front();
  refuse_to_replace(output_file, arguments.specs);
  refuse_to_replace(output_file, arguments.values(kTensors));
  const tuner::Feed feed = tuner::read_feed(workload, arguments.values(kTensors));
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  announce_device(arguments, setup);

  const tuner::RunResult result = tuner::run(workload, feed, setup);
  runtime::write_safetensors(output_file, result.outputs);
  console.print(arguments.has(kJson) ? run_json(workload, setup.device, result, output_file)
                                     : summary(result, output_file));
  return kDone;
}

}  // namespace

Command run_command() {
  return {"run",
          "Run the cached winner, or else the model's first choice, on your tensors",
          "chain.yaml --tensors model.safetensors x=input.npy --output y.safetensors",
          Command::Specs::kOne,
          with_shared_options({kTensors, kOutput, kVariant, kTimeLimit}),
          run};
}

}  // namespace kgen::cli
