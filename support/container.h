// The envelope of kgen's binary files: sections of bytes behind a magic word, a format version, a
// length and a checksum.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace kgen {

// A file that is whole, but was written by a later kgen.
class NewerFormatError : public InputError {
 public:
  using InputError::InputError;
};

// A file that is cut short, altered, or of another kind.
class DamagedFileError : public InputError {
 public:
  using InputError::InputError;
};

struct ContainerFormat {
  std::string_view magic;  // 8 bytes
  uint32_t version;        // the one written; all from 1 up to it are read
  std::string_view noun;   // "program file"
};

std::string pack_container(const ContainerFormat& kind, std::span<const std::string_view> sections);

// The sections, as views into `bytes`. Error messages start with `origin`.
std::vector<std::string_view> unpack_container(const ContainerFormat& kind, std::string_view bytes,
                                               const std::string& origin);

// The error for sections that do not hold what the format says.
DamagedFileError damage_in(const ContainerFormat& kind, const std::string& origin,
                           std::string_view problem);

}  // namespace kgen
