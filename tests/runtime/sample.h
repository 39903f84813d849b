// The program that the runtime's tests share.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/program/program.h"

namespace kgen::runtime {

inline constexpr int64_t kColumns = 32;
inline constexpr int64_t kRowBytes = kColumns * sizeof(float);

std::filesystem::path data_file(std::string_view name);

// The kernels of data/sample.ptx, built for a batch of 4. Its cubin only looks like one.
Program sample_program();

}  // namespace kgen::runtime
