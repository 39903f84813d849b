#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/console.h"
#include "support/error.h"
#include "support/text.h"
#include "tuner/base/identity.h"
#include "tuner/commands/calibrate/rig_process.h"
#include "tuner/gpu/worker.h"

namespace kgen::cli {
namespace {

std::string overview(const std::vector<Command>& commands) {
  Rows rows;
  for (const Command& command : commands) rows.push_back({command.name, command.summary});
  return kgen::format(
      "kgen turns a chain of PyTorch ops into fused, tuned CUDA kernels.\n\n"
      "Usage: kgen COMMAND [ARGUMENT...]\n       kgen COMMAND --help\n       kgen --version\n\n"
      "Commands:\n{}\nExample:\n  kgen {} {}\n",
      table(rows), commands.front().name, commands.front().example);
}

ExitStatus print(const std::string& text) {
  Console().print(text);
  return kDone;
}

std::vector<Command> all_commands() {
  std::vector<Command> commands = {
      tune_command(),    run_command(),   compile_command(), explain_command(), emit_command(),
      profile_command(), bench_command(), regress_command(), report_command(),  replay_command()};
  commands.push_back(import_command());
  commands.push_back(calibrate_command());
  for (const Command& command : cache_commands()) commands.push_back(command);
  commands.push_back(schema_command());
  commands.push_back(doctor_command());
  return commands;
}

bool asks_for_help(const std::string& word) {
  return word == "--help" || word == "-h" || word == "help";
}

ExitStatus dispatch(const std::vector<std::string>& words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) throw InputError("name a command.\n\n" + overview(commands));
  const std::string& first = words.front();
  if (asks_for_help(first)) {
    if (words.size() == 1 || asks_for_help(words[1])) return print(overview(commands));
    std::vector<std::string> about(words.begin() + 1, words.end());
    about.emplace_back("--help");
    return dispatch(about);
  }
  if (first == "--version") {
    return print(kgen::format("kgen {} (generator {})\n", tuner::kgen_version(),
                              tuner::generator_identity()));
  }
  if (first == tuner::kWorkerCommand) {
    tuner::serve_as_worker();
    return kDone;
  }
  if (first == calibrate::kRigCommand) {
    calibrate::serve_as_rig();
    return kDone;
  }
  const size_t name_words = first == "cache" ? 2 : 1;
  if (words.size() < name_words) {
    throw InputError("name what to do with the cache.\n\n" + overview(cache_commands()));
  }
  if (name_words == 2 && asks_for_help(words[1])) return print(overview(cache_commands()));
  const std::string name = name_words == 2 ? first + " " + words[1] : first;
  for (const Command& command : commands) {
    if (name != command.name) continue;
    const auto arguments = parse_arguments(command, {words.begin() + name_words, words.end()});
    return arguments ? command.run(*arguments) : print(help_text(command));
  }
  throw InputError(
      kgen::format("'{}' is not a command; give one of {}", name,
                   join(commands, ", ", [](const Command& command) { return command.name; })));
}

// A message stands alone on its line, since one about a spec must start with its place.
ExitStatus fail(ExitStatus status, const std::string& message) {
  std::fprintf(stderr, "%s\n", escaped(message, "\n\t").c_str());
  return status;
}

ExitStatus run_and_report(const std::vector<std::string>& words) {
  try {
    return dispatch(words);
  } catch (const KernelError& error) {
    return fail(kCheckFailed, error.what());
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const MachineError& error) {
    return fail(kMissingFromMachine, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kMissingFromMachine,
                "this machine has too little memory for the chain's tensors; try smaller shapes");
  } catch (const std::exception& error) {
    return fail(kOurBug,
                kgen::format("{}\nThis is a bug in kgen {}. Please report it, with the spec.",
                             error.what(), tuner::kgen_version()));
  }
}

}  // namespace
}  // namespace kgen::cli

int main(int argc, char** argv) { return kgen::cli::run_and_report({argv + 1, argv + argc}); }
