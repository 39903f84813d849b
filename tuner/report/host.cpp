#include "tuner/report/host.h"

#include <sys/utsname.h>

#include <fstream>
#include <optional>

namespace kgen::report {
namespace {

std::optional<std::string> cpu_property(const char* key) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return std::nullopt;
}

}  // namespace

Host describe_host() {
  utsname system{};
  uname(&system);
  std::string vendor = cpu_property("vendor_id").value_or("unknown");
  if (vendor == "GenuineIntel") vendor = "intel";
  if (vendor == "AuthenticAMD") vendor = "amd";
  return {.operating_system = system.sysname,
          .architecture = system.machine,
          .cpu_vendor = vendor,
          .cpu_name = cpu_property("model name").value_or(std::string(system.machine) + " CPU")};
}

}  // namespace kgen::report
