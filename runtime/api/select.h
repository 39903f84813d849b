// Choosing among the programs of a file or a cache.
#pragma once

#include <kgen.h>

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/context.h"
#include "runtime/program/program.h"

namespace kgen::runtime::api {

// Both throw unless the selector and the device leave exactly one chain, and return its program for
// each batch. `origin` names the file.
std::vector<Program> select_from_file(std::vector<Program> programs, const std::string& origin,
                                      const kgen_selector& selector, const Context& context);
std::vector<Program> select_from_cache(const std::filesystem::path& directory,
                                       const kgen_selector& selector, const Context& context);

}  // namespace kgen::runtime::api
