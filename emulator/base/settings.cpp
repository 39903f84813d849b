#include "emulator/base/settings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "emulator/base/text.h"

namespace kgen::emulator {
namespace {

struct NumberSetting {
  std::string_view name;
  uint64_t Settings::* field;
  uint64_t least;
  uint64_t most;
};

constexpr NumberSetting kNumbers[] = {
    {"sms", &Settings::num_sms, 1, 1024},
    {"checks", &Settings::checks, 0, 1},
    {"seed", &Settings::seed, 0, UINT64_MAX},
    {"perturb", &Settings::perturb, 0, UINT64_MAX},
    {"counters", &Settings::counters, 0, 1},
    {"threads", &Settings::threads, 0, 1024},
    {"log", &Settings::log, 0, 1},
};

constexpr std::string_view kSeverityNames[] = {"error", "warn", "waive"};

std::vector<std::string_view> setting_names() {
  std::vector<std::string_view> names = {"capability", "hazards"};
  for (const NumberSetting& number : kNumbers) names.push_back(number.name);
  return names;
}

const NumberSetting& find_number(std::string_view name) {
  for (const NumberSetting& number : kNumbers) {
    if (number.name == name) return number;
  }
  std::string message = concat("the emulator has no setting '", name, "'; it has:");
  for (std::string_view known : setting_names()) message += concat(" ", known);
  throw std::invalid_argument(message);
}

void set_severity(Settings& settings, std::string_view item) {
  const auto parts = split(item, '=');
  const auto* severity = parts.size() == 2
                             ? std::find(kSeverityNames, std::end(kSeverityNames), parts[1])
                             : std::end(kSeverityNames);
  if (severity == std::end(kSeverityNames)) {
    throw std::invalid_argument(concat("'", item, "' is not KIND=error, KIND=warn or KIND=waive"));
  }
  const size_t kind = std::find(kHazardNames, std::end(kHazardNames), parts[0]) - kHazardNames;
  const auto level = static_cast<Severity>(severity - kSeverityNames);
  if (kind == kNumHazards || (kind >= kNumWaivableHazards && level != Severity::kError)) {
    std::string message = concat("'", parts[0], "' is not a hazard that can be waived; these are:");
    for (size_t i = 0; i < kNumWaivableHazards; ++i) message += concat(" ", kHazardNames[i]);
    throw std::invalid_argument(message);
  }
  settings.severities[kind] = level;
}

}  // namespace

Settings::Settings() {
  // Triton's and CUTLASS's kernels do without these two fences, and work.
  severities[static_cast<size_t>(Hazard::kCpAsyncProxyFence)] = Severity::kWarn;
  severities[static_cast<size_t>(Hazard::kReadProxyFence)] = Severity::kWarn;
}

Settings Settings::from_environment() {
  Settings settings;
  for (std::string_view name : setting_names()) {
    std::string variable = "KGEN_EMULATOR_";
    for (char c : name) variable += static_cast<char>(std::toupper(c));
    const char* value = std::getenv(variable.c_str());
    if (!value || !*value) continue;
    try {
      settings.set(name, value);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(concat(variable, ": ", error.what()));
    }
  }
  return settings;
}

void Settings::set(std::string_view name, std::string_view value) {
  if (name == "capability") {
    if (value != "8.0" && value != "9.0") {
      throw std::invalid_argument(concat("capability is 8.0 or 9.0, not '", value, "'"));
    }
    capability = value == "8.0" ? 80 : 90;
  } else if (name == "hazards") {
    Settings changed = *this;
    for (std::string_view item : split(value, ',')) set_severity(changed, item);
    *this = changed;
  } else {
    const NumberSetting& setting = find_number(name);
    uint64_t number = 0;
    const char* end = value.data() + value.size();
    const auto parsed = std::from_chars(value.data(), end, number);
    if (parsed.ec != std::errc{} || parsed.ptr != end || number < setting.least ||
        number > setting.most) {
      throw std::invalid_argument(concat(name, " is a whole number from ", setting.least, " to ",
                                         setting.most, ", not '", value, "'"));
    }
    this->*setting.field = number;
  }
}

std::string Settings::get(std::string_view name) const {
  if (name == "capability") return concat(capability / 10, ".", capability % 10);
  if (name != "hazards") return concat(this->*find_number(name).field);
  std::string list;
  for (size_t kind = 0; kind < kNumWaivableHazards; ++kind) {
    list += concat(kind ? "," : "", kHazardNames[kind], "=",
                   kSeverityNames[static_cast<size_t>(severities[kind])]);
  }
  return list;
}

}  // namespace kgen::emulator
