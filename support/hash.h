// Fast hashes (XXH3) that are the same on every machine and in every release. They guard against
// accidents, not against an adversary.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kgen {

uint64_t checksum(std::string_view bytes);

// 128 bits as 32 hexadecimal digits: enough to name things by their content.
std::string fingerprint(std::string_view bytes);

}  // namespace kgen
