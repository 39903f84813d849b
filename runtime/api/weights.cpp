// Weight sets.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "runtime/api/handles.h"
#include "runtime/api/tensors.h"
#include "runtime/tensor_io/tensor_files.h"
#include "runtime/weight_set.h"

using namespace kgen::runtime;
using namespace kgen::runtime::api;

namespace {

TensorAddresses addresses_for(const Program& program, const kgen_tensor* tensors, size_t count) {
  return {program, program.weights, TensorArray("weight", tensors, count), program.batch};
}

kgen_weights* make_set(const kgen_program& program, std::span<const CUdeviceptr> addresses,
                       CUstream stream) {
  const TunedBatches& batches = *program.batches;
  return new kgen_weights{make_on_device<WeightSet>(batches.largest().context(), program.batches,
                                                    batches.all(), addresses, stream)};
}

}  // namespace

kgen_status kgen_weights_create(const kgen_program* program, const kgen_tensor* tensors,
                                size_t count, CUstream stream, kgen_weights** weights) {
  return make_handle(weights, [&] {
    const Program& description = required(program, "the program")->batches->largest().program();
    return make_set(*program, addresses_for(description, tensors, count).all(), stream);
  });
}

kgen_status kgen_weights_load_file(const kgen_program* program, const char* path,
                                   kgen_weights** weights) {
  return make_handle(weights, [&] {
    const LoadedProgram& loaded = required(program, "the program")->batches->largest();
    const std::string name = required(path, "the path");
    const TensorFiles file = reading_a_file([&] { return TensorFiles({&name, 1}); });

    const ContextScope scope(loaded.context());
    std::vector<Buffer> buffers;
    std::vector<CUdeviceptr> addresses;
    for (const TensorInfo& weight : loaded.program().weights) {
      const HostTensor tensor = reading_a_file(
          [&] { return file.read(weight.name, weight.shape, std::nullopt, weight.type); });
      addresses.push_back(
          buffers.emplace_back(loaded.context(), weight.encode(tensor.values, tensor.shape))
              .address());
    }
    return make_set(*program, addresses, nullptr);  // the stream that uploads are ordered with
  });
}

kgen_status kgen_weights_update(kgen_weights* weights, const kgen_tensor* tensors, size_t count,
                                CUstream stream) {
  return guarded([&] {
    WeightSet& set = *required(weights, "the weight set")->set;
    const ContextScope scope(set.program().context());
    set.update(addresses_for(set.program().program(), tensors, count).all(), stream);
  });
}

kgen_status kgen_weights_update_at(kgen_weights* weights, const void* const* addresses,
                                   size_t count, CUstream stream) {
  return guarded([&] {
    WeightSet& set = *required(weights, "the weight set")->set;
    if (count > 0) required(addresses, "the array of addresses");
    std::array<CUdeviceptr, TensorAddresses::kMaxCount> given;
    if (count > given.size())
      throw kgen::InputError(kgen::format("no program takes {} weights", count));
    std::ranges::transform(std::span(addresses, count), given.begin(), address_of);
    const ContextScope scope(set.program().context());
    set.update(std::span(given).first(count), stream);
  });
}

void kgen_weights_free(kgen_weights* weights) { delete weights; }
