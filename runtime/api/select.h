// Choosing one program among those of a file or a cache.
#pragma once

#include <kgen.h>

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/context.h"
#include "runtime/program/program.h"

namespace kgen::runtime::api {

// Both throw unless the selector and the device leave exactly one. `origin` names the file.
Program select_from_file(std::vector<Program> programs, const std::string& origin,
                         const kgen_selector& selector, const Context& context);
Program select_from_cache(const std::filesystem::path& directory, const kgen_selector& selector,
                          const Context& context);

}  // namespace kgen::runtime::api
