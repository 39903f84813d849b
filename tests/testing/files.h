// Where tests find things, and where they may write.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace kgen::testing {

std::filesystem::path source_dir();
std::filesystem::path binary_dir();

// A file or folder of the third-party test data, which is under $KGEN_TEST_DATA or in `shared`
// beside the checkout. A test that finds nothing skips itself.
std::optional<std::filesystem::path> test_data(std::string_view relative_path);

// A fresh folder, removed with everything in it.
class ScratchDir {
 public:
  ScratchDir();
  ~ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace kgen::testing
