// The table of products as code: one step of the mainloop.
#pragma once

#include "codegen/tensor/design.h"
#include "codegen/text.h"

namespace kgen::codegen {

// Writes the members `step` and, for `wgmma`, its wrapper.
void write_step(Code& code, const Design& design);

}  // namespace kgen::codegen
