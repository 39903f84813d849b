// Text formatting with {fmt}'s syntax and compile-time checks. Its implementation is compiled once,
// in format.cpp: distributions ship no static library, and header-only use costs seconds a file.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace kgen {

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

template <typename... Args>
std::string format(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

// The texts that `show` makes of the items, with `separator` between them.
template <typename Range, typename Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text.append(gap).append(show(item));
    gap = separator;
  }
  return text;
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return kgen::format("{}", item); });
}

}  // namespace kgen
