// A caller's tensors, held to what a program takes. Nothing here allocates unless it throws.
#pragma once

#include <kgen.h>

#include <array>
#include <span>

#include "runtime/driver.h"
#include "runtime/program/program.h"

namespace kgen::runtime::api {

kgen_dtype dtype_of(ElementType type);

// An array of kgen_tensor, whose elements have the size that the caller's release gave them.
class TensorArray {
 public:
  // `role` is "input", "weight" or "output".
  TensorArray(const char* role, const kgen_tensor* first, size_t count);

  const char* role() const { return role_; }
  // Throws unless exactly one has this name, and it has a shape.
  kgen_tensor find(const TensorInfo& wanted) const;
  // Whether it has just these, in their order. `shaped` then finds each at once.
  bool is_in_order(std::span<const TensorInfo> wanted) const;
  kgen_tensor shaped(size_t index) const;
  // Throws if one has a name that is not among these.
  void refuse_others(std::span<const TensorInfo> wanted) const;

 private:
  const kgen_tensor* at(size_t index) const;

  const char* role_;
  const kgen_tensor* first_;
  size_t count_;
};

// The batch that the inputs have. Throws unless the program takes it.
int64_t batch_of(const Program& program, const TensorArray& inputs);

// The addresses of the wanted tensors, in their order, after a check of each one's shape, type and
// strides.
class TensorAddresses {
 public:
  static constexpr size_t kMaxCount = 1024;

  TensorAddresses(const Program& program, std::span<const TensorInfo> wanted,
                  const TensorArray& given, int64_t batch);
  std::span<const CUdeviceptr> all() const { return {addresses_.data(), count_}; }

 private:
  std::array<CUdeviceptr, kMaxCount> addresses_;
  size_t count_;
};

// Throws if the program has more tensors or axes than the API can describe.
void check_api_limits(const Program& program);

}  // namespace kgen::runtime::api
