// The machine that kgen itself runs on, as an untimed manifest names it.
#pragma once

#include <string>

namespace kgen::report {

struct Host {
  std::string operating_system;  // "Linux"
  std::string architecture;      // "x86_64"
  std::string cpu_vendor;        // "unknown" where the kernel does not say
  std::string cpu_name;
};

Host describe_host();

}  // namespace kgen::report
