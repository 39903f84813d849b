// Numbers in binary files. Every such file is little-endian, as is every host that CUDA runs on.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

namespace kgen {

static_assert(std::endian::native == std::endian::little);

// The caller has checked that `bytes` are long enough. They need no alignment.
template <typename T>
T load_bytes(std::string_view bytes, size_t offset = 0) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace kgen
