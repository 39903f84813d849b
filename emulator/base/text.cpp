#include "emulator/base/text.h"

#include <charconv>

namespace kgen::emulator {

void append(std::string& text, std::string_view piece) { text += piece; }

void append(std::string& text, Hex number) {
  char digits[16];
  text += "0x";
  text.append(digits, std::to_chars(digits, digits + sizeof digits, number.value, 16).ptr);
}

void append_number(std::string& text, uint64_t magnitude, bool negative) {
  if (negative) text += '-';
  text += std::to_string(magnitude);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  }
  return pieces;
}

}  // namespace kgen::emulator
