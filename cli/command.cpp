#include "cli/command.h"

#include <boost/program_options/errors.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>
#include <charconv>
#include <cmath>
#include <sstream>
#include <string_view>

#include "support/error.h"

namespace kgen::cli {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpColumns = 100;

bool takes_several(const Option& option) {
  return option.value_name && std::string_view(option.value_name).ends_with("...");
}

po::options_description describe(const Command& command) {
  po::options_description description("Options", kHelpColumns);
  for (const Option& option : command.options) {
    if (!option.value_name) {
      description.add_options()(option.name, option.help);
      continue;
    }
    auto* value = po::value<std::string>()->value_name(option.value_name);
    if (takes_several(option)) value->multitoken();
    description.add_options()(option.name, value, option.help);
  }
  description.add_options()("help,h", "show this help");
  return description;
}

[[noreturn]] void refuse(const Command& command, const std::string& fault) {
  throw InputError(
      kgen::format("{}; `kgen {} --help` lists the options. For example:\n  kgen {} {}", fault,
                   command.name, command.name, command.example));
}

std::vector<po::option> split_into_options(const Command& command,
                                           const std::vector<std::string>& words) {
  // An abbreviation that works today would break when another option is added.
  constexpr int kStyle =
      po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
  const po::options_description description = describe(command);
  try {
    return po::command_line_parser(words).options(description).style(kStyle).run().options;
  } catch (const po::error& error) {
    refuse(command, error.what());
  }
}

void check_counts(const Command& command, const Arguments& arguments) {
  for (const Option& option : command.options) {
    if (!takes_several(option) && arguments.values(option).size() > 1) {
      refuse(command, kgen::format("--{} is given more than once", option.name));
    }
  }
  const std::vector<std::string>& specs = arguments.specs;
  if (command.specs == Command::Specs::kNone) {
    if (!specs.empty()) refuse(command, kgen::format("'{}' is not an option", specs.front()));
  } else if (specs.empty() && command.specs != Command::Specs::kAny) {
    refuse(command, kgen::format("name a {}, before the options", command.operand.noun));
  } else if (command.specs == Command::Specs::kOne && specs.size() > 1) {
    refuse(command, kgen::format("{} takes one {}, and '{}' is a second", command.name,
                                 command.operand.noun, specs[1]));
  }
}

}  // namespace

std::vector<std::string> Arguments::values(const Option& option) const {
  return has(option) ? options.at(option.name) : std::vector<std::string>();
}

std::optional<std::string> Arguments::value(const Option& option) const {
  return has(option) ? std::optional(options.at(option.name).front()) : std::nullopt;
}

std::string Arguments::required(const Option& option) const {
  if (has(option)) return *value(option);
  throw InputError(kgen::format("give --{} {}: {}", option.name, option.value_name, option.help));
}

std::optional<double> Arguments::seconds(const Option& option) const {
  const std::optional<std::string> text = value(option);
  if (!text) return std::nullopt;
  const std::map<std::string, double> units = {{"", 1},   {"ms", 1e-3}, {"s", 1},
                                               {"m", 60}, {"h", 3600},  {"d", 86400}};
  double number = 0;
  const auto unit =
      units.find(std::from_chars(text->data(), text->data() + text->size(), number).ptr);
  if (unit == units.end() || !std::isfinite(number) || number <= 0) {
    throw InputError(kgen::format("--{} is '{}'; give a time above 0, such as 90s, 5m or 1h",
                                  option.name, *text));
  }
  return number * unit->second;
}

std::optional<int> Arguments::count(const Option& option) const {
  const std::optional<std::string> text = value(option);
  if (!text) return std::nullopt;
  constexpr int kMost = 100000;
  int number = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number).ptr != end || number < 1 || number > kMost) {
    throw InputError(
        kgen::format("--{} is '{}'; give a whole number from 1 to {}", option.name, *text, kMost));
  }
  return number;
}

std::optional<Arguments> parse_arguments(const Command& command,
                                         const std::vector<std::string>& words) {
  Arguments arguments;
  for (const po::option& option : split_into_options(command, words)) {
    if (option.string_key == "help") return std::nullopt;
    const bool is_positional = option.string_key.empty();
    auto& values = is_positional ? arguments.specs : arguments.options[option.string_key];
    for (const std::string& value : option.value) {
      if (value.empty()) {
        refuse(command, is_positional ? kgen::format("a {}'s name is empty", command.operand.noun)
                                      : "--" + option.string_key + " is empty");
      }
      values.push_back(value);
    }
  }
  check_counts(command, arguments);
  return arguments;
}

std::string help_text(const Command& command) {
  const std::string word = command.operand.placeholder;
  const std::string operands[] = {"", " " + word, " " + word + "...", " [" + word + "...]"};
  std::ostringstream options;
  options << describe(command);
  return kgen::format("Usage: kgen {0}{1} [OPTION...]\n\n{2}.\n\n{3}\nExample:\n  kgen {0} {4}\n",
                      command.name, operands[static_cast<int>(command.specs)], command.summary,
                      options.str(), command.example);
}

}  // namespace kgen::cli
