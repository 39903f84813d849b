#include "emulator/code/kernel.h"

#include "emulator/base/text.h"

namespace kgen::emulator {
namespace {

// With blanks squeezed, and a long list of operands cut short.
std::string line_of(std::string_view text, int number) {
  constexpr size_t kMaxLength = 110;
  for (int line = 1; line < number; ++line) text.remove_prefix(text.find('\n') + 1);
  std::string squeezed;
  for (char c : text.substr(0, text.find('\n'))) {
    if (squeezed.size() == kMaxLength) return squeezed + "...";
    if (c != ' ' && c != '\t') {
      squeezed += c;
    } else if (!squeezed.empty() && squeezed.back() != ' ') {
      squeezed += ' ';
    }
  }
  return squeezed;
}

}  // namespace

std::string Kernel::describe(const Instruction& instruction, std::string_view indent) const {
  const Origin origin = origins[index_of(instruction)];
  std::string text =
      concat(indent, "PTX line ", origin.ptx_line, ": ", line_of(source->ptx, origin.ptx_line));
  for (int at = origin.location; at >= 0; at = source->locations[at].inlined_at) {
    const ptx::Location& location = source->locations[at];
    const auto file = source->files.find(location.file);
    text += concat("\n", indent, at == origin.location ? "from " : "inlined at ",
                   file == source->files.end() ? "?" : file->second, ":", location.line);
  }
  return text;
}

}  // namespace kgen::emulator
