// Just enough formatting for messages: the emulator links nothing else of kgen's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kgen::emulator {

struct Hex {
  uint64_t value;
};

void append(std::string& text, std::string_view piece);
void append(std::string& text, Hex number);
void append_number(std::string& text, uint64_t magnitude, bool negative);

template <typename T>
  requires std::is_integral_v<T>
void append(std::string& text, T number) {
  const auto bits = static_cast<uint64_t>(number);
  const bool negative = std::is_signed_v<T> && static_cast<int64_t>(bits) < 0;
  append_number(text, negative ? 0 - bits : bits, negative);
}

template <typename... Pieces>
[[gnu::cold, gnu::noinline]] std::string concat(const Pieces&... pieces) {
  std::string text;
  (append(text, pieces), ...);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace kgen::emulator
