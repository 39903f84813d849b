// The mainloop's load on the hardware, which the cost model prices.
#pragma once

#include <cstdint>

#include "codegen/tensor/design.h"
#include "hardware/work.h"

namespace kgen::codegen {

hardware::Work mainloop_work(const Design& design, int64_t tiles, const hardware::Gpu& gpu);

}  // namespace kgen::codegen
