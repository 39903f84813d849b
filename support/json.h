// What the writers of JSON share.
#pragma once

#include <concepts>
#include <string>
#include <type_traits>

namespace kgen {

// On one line, unless `indent` is given. A path or a name need not be valid UTF-8, which a plain
// `dump` throws for; here such bytes become U+FFFD.
template <typename Json>
std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// A Struct, const or not, so that one list of its members serves for writing and for reading.
template <typename T, typename Struct>
concept Is = std::same_as<std::remove_const_t<T>, Struct>;

}  // namespace kgen
