#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/shared_options.h"
#include "support/error.h"
#include "support/json.h"
#include "tuner/commands/python.h"

namespace kgen::cli {
namespace {

constexpr Option kFolder{"out", "DIR", "the folder for the spec and its weights"};
constexpr Option kShape{"shape", "NAME=SIZES...", "an input's sizes, as in input_ids=8,128"};

ExitStatus import_model(const Arguments& arguments) {
  std::vector<std::string> words = {"--out=" + arguments.required(kFolder)};
  for (const std::string& shape : arguments.values(kShape)) words.push_back("--shape=" + shape);
  words.insert(words.end(), {"--", arguments.specs.front()});

  const auto [python, ending, answer] = tuner::run_python("kgen._import", words);
  if (ending.status == kBadInput) return kBadInput;  // it has said why
  if (ending.status != kDone) {
    throw MachineError(
        kgen::format("{} {}; see above. KGEN_PYTHON names the Python, which needs kgen's package, "
                     "and onnx or PyTorch",
                     python, ending.text()));
  }
  const auto files = nlohmann::ordered_json::parse(answer);
  Console().print(arguments.has(kJson)
                      ? json_text(files) + "\n"
                      : table({{"spec", files.at("spec").get<std::string>()},
                               {"weights", files.at("weights").get<std::string>()}}));
  return kDone;
}

}  // namespace

Command import_command() {
  return {"import",
          "Turn an .onnx or .pt2 model into a spec and its weights",
          "model.onnx --out specs",
          Command::Specs::kOne,
          {kFolder, kShape, kJson},
          import_model,
          {"model", "MODEL"}};
}

}  // namespace kgen::cli
