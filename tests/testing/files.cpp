#include "tests/testing/files.h"

#include <cstdlib>
#include <fstream>
#include <string>
#include <system_error>

namespace kgen::testing {

namespace fs = std::filesystem;

fs::path source_dir() { return KGEN_SOURCE_DIR; }
fs::path binary_dir() { return KGEN_BINARY_DIR; }

std::optional<fs::path> test_data(std::string_view relative_path) {
  const char* root = std::getenv("KGEN_TEST_DATA");
  fs::path path = (root ? fs::path(root) : source_dir().parent_path() / "shared") / relative_path;
  if (!fs::exists(path)) return std::nullopt;
  return path;
}

ScratchDir::ScratchDir() {
  std::string pattern = fs::temp_directory_path() / "kgen-test-XXXXXX";
  if (!mkdtemp(pattern.data())) throw std::system_error(errno, std::generic_category(), pattern);
  path_ = pattern;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchDir::write(std::string_view name, std::string_view content) const {
  fs::path file = path_ / name;
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace kgen::testing
