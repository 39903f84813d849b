// The files of codegen/device/, which the build embeds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kgen::codegen {

// The text of these, each under its name.
std::string device_headers(const std::vector<std::string_view>& stems);

}  // namespace kgen::codegen
