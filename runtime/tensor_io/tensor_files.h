// Tensors on disk, found by name in the .safetensors and .npy files that a user gives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kgen::runtime {

// Contiguous fp32 values.
struct HostTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;

  bool operator==(const HostTensor&) const = default;
};

// Every failure is an InputError that names the file, the tensor and the fix.
class TensorFiles {
 public:
  // Each argument is `FILE.safetensors` or `NAME=FILE.npy`; a bare `NAME.npy` is named by its stem.
  // Only the files' headers are read here.
  explicit TensorFiles(std::span<const std::string> arguments);
  ~TensorFiles();

  // The tensor of that name, which may be stored behind a wrapper's prefix (`module.`,
  // `_orig_mod.`), converted to fp32. It must have this shape, but for any size along `free_axis`.
  HostTensor read(const std::string& name, std::span<const int64_t> shape,
                  std::optional<int> free_axis = std::nullopt) const;

 private:
  class Index;
  std::unique_ptr<Index> index_;
};

// Replaces the file atomically.
void write_safetensors(const std::filesystem::path& path, std::span<const HostTensor> tensors);

}  // namespace kgen::runtime
