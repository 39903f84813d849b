// YAML text as a tree of values.
#pragma once

#include <string>
#include <string_view>

#include "compiler/value.h"

namespace kgen::compiler {

// Refuses what YAML readers disagree on, and documents far larger than any spec. `file` is the name
// that messages give.
Value parse_document(std::string_view text, const std::string& file);

}  // namespace kgen::compiler
