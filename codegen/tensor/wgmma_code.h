// An asm statement names each of its registers, so no template can spell a `wgmma`.
#pragma once

#include <string_view>

#include "codegen/base/text.h"
#include "support/element_type.h"

namespace kgen::codegen {

struct WgmmaForm {
  ElementType type;
  int columns = 0;   // its N
  bool adds = true;  // to `d`, or else it begins a sum there
  bool has_a_in_registers = true;
  bool transposes_b = false;  // which only 16 bits can
};

// A static function of `d`, `a` and the descriptor `b`. `d` is an array, so it may be overloaded,
// or else a pointer.
enum class Accumulators { kArray, kPointer };
void write_wgmma(Code& code, std::string_view name, const WgmmaForm& form, Accumulators d);

}  // namespace kgen::codegen
