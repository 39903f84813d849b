#include "compiler/limits.h"

#include <algorithm>

#include "ir/print.h"

namespace kgen::compiler {

void check_rank(size_t rank, const Location& where) {
  if (rank > kMaxRank) {
    throw InputError(where, kgen::format("a tensor has at most {} axes, not {}", kMaxRank, rank));
  }
}

void check_elements(const ir::Shape& shape, const Location& where) {
  int64_t room = kMaxElements;
  for (const int64_t size : shape) room /= size;
  if (room == 0) {
    throw InputError(where, kgen::format("a tensor of shape {} passes the limit of 2^40 elements",
                                         ir::to_string(shape)));
  }
}

const std::string& read_name(const Value& value, std::string_view what) {
  const std::string& name = value.as_text(what);
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (name.size() > kMaxNameLength || !std::ranges::all_of(name, is_printable)) {
    value.fail(kgen::format("{} must be at most {} printable ASCII characters, unlike {}", what,
                            kMaxNameLength, quote(name)));
  }
  return name;
}

}  // namespace kgen::compiler
