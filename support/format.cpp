#define FMT_HEADER_ONLY
#include "support/format.h"

#include <fmt/format.h>

namespace kgen {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace kgen
