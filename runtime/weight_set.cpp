#include "runtime/weight_set.h"

#include <algorithm>
#include <utility>

namespace kgen::runtime {

WeightSet::WeightSet(std::vector<const LoadedProgram*> programs,
                     std::span<const CUdeviceptr> weights, CUstream stream)
    : programs_(std::move(programs)), packed_(program().context_, program().program_.packed_bytes) {
  for (const LoadedProgram* each : programs_) {
    if (!each->program_.merged_binds) continue;
    for (const MergedBinds::Launch& launch : each->program_.merged_binds->launches)
      table_.resize(std::max(table_.size(), launch.addresses.size()));
  }
  const Context& context = program().context_;
  const Program& first = program().program_;
  for (int index = 0; index < std::ssize(first.weights); ++index) {
    bool is_read = false, is_merged = false;
    for (const LoadedProgram* each : programs_) {
      if (!each->program_.is_read_by_launches(index)) continue;
      is_read = true;
      is_merged |= each->program_.merged_binds.has_value();
    }
    const int64_t bytes = is_read ? first.bytes_at(first.weights[index], first.batch) : 0;
    addresses_.push_back(copies_.emplace_back(context, bytes).address());
    if (is_read && !is_merged) copied_singly_.push_back(index);
  }
  update(weights, stream);
  const Driver& driver = context.driver();
  driver.check(driver->cuStreamSynchronize(stream), "pack the weights of " + first.name);
}

void WeightSet::update(std::span<const CUdeviceptr> weights, CUstream stream) {
  const std::vector<TensorInfo>& tensors = program().program_.weights;
  const Driver& driver = program().context_.driver();
  program().check_weights(weights);
  for (const int index : copied_singly_) {
    const Buffer& copy = copies_[index];
    const CUresult result =
        driver->cuMemcpyDtoDAsync(copy.address(), weights[index], copy.bytes(), stream);
    if (result != CUDA_SUCCESS) driver.fail(result, "copy weight " + tensors[index].name);
  }
  for (const LoadedProgram* each : programs_) each->bind(weights, *this, stream);
}

}  // namespace kgen::runtime
