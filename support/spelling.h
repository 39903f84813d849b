// Guessing what a misspelt name was meant to be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kgen {

// The candidate that the fewest edits make of `name`, ignoring case; the first of equals. Nothing
// if it takes edits to more than about half of the name.
std::optional<std::string> nearest_name(std::string_view name,
                                        std::span<const std::string_view> candidates);

}  // namespace kgen
