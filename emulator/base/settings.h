// The settings of extension.h, and their text form.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "emulator/base/hazard.h"

namespace kgen::emulator {

struct Settings {
  uint64_t num_sms = 132;
  int capability = 90;
  uint64_t checks = 1;
  uint64_t seed = 0;
  uint64_t perturb = 0;
  uint64_t counters = 0;
  uint64_t threads = 0;
  uint64_t log = 0;
  std::array<Severity, kNumHazards> severities{};

  Settings();

  Severity severity(Hazard kind) const { return severities[static_cast<size_t>(kind)]; }

  // These throw std::invalid_argument, saying what is allowed.
  static Settings from_environment();
  void set(std::string_view name, std::string_view value);
  std::string get(std::string_view name) const;
};

}  // namespace kgen::emulator
