// A command of the command line: its help, its options, and what runs it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kgen::cli {

enum ExitStatus {
  kDone = 0,
  kCheckFailed = 1,
  kBadInput = 2,
  kMissingFromMachine = 3,
  kUndecided = 4,
  kOurBug = 70,
};

struct Option {
  const char* name;
  const char* value_name;  // null for a switch; ends in "..." if it takes several
  const char* help;
};

class Arguments {
 public:
  std::vector<std::string> specs;
  std::map<std::string, std::vector<std::string>> options;

  bool has(const Option& option) const { return options.contains(option.name); }
  std::optional<std::string> value(const Option& option) const;
  std::vector<std::string> values(const Option& option) const;
  // These throw InputError if the option is absent, or is no duration such as 90s or 5m.
  std::string required(const Option& option) const;
  std::optional<double> seconds(const Option& option) const;
  // Throws InputError for anything but a whole number above 0.
  std::optional<int> count(const Option& option) const;
};

struct Command {
  enum class Specs { kNone, kOne, kSeveral, kAny };
  // What the words before the options are.
  struct Operand {
    const char* noun;
    const char* placeholder;
  };

  const char* name;
  const char* summary;
  const char* example;  // its arguments
  Specs specs;
  std::vector<Option> options;
  ExitStatus (*run)(const Arguments& arguments);
  Operand operand = {"spec", "SPEC"};
};

Command import_command();
Command tune_command();
Command run_command();
Command compile_command();
Command explain_command();
Command emit_command();
Command profile_command();
Command bench_command();
Command regress_command();
Command report_command();
Command replay_command();
Command calibrate_command();
std::vector<Command> cache_commands();
Command schema_command();
Command doctor_command();

// Gives nothing if the words ask for help. Throws InputError.
std::optional<Arguments> parse_arguments(const Command& command,
                                         const std::vector<std::string>& words);
std::string help_text(const Command& command);

}  // namespace kgen::cli
