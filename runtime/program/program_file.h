// The program file: any number of programs, for any architectures. docs/formats.md has the layout.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/program/program.h"
#include "support/container.h"

namespace kgen::runtime {

std::string encode_programs(std::span<const Program> programs);

// Every program returned is free of defects. Throws NewerFormatError or DamagedFileError, whose
// messages start with `origin`.
std::vector<Program> decode_programs(std::string_view bytes, const std::string& origin);

void write_program_file(const std::filesystem::path& path, std::span<const Program> programs);
std::vector<Program> read_program_file(const std::filesystem::path& path);

}  // namespace kgen::runtime
