#include "runtime/program/program.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <numeric>

#include "support/error.h"

namespace kgen::runtime {

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape contiguous_strides(std::span<const int64_t> shape) {
  return strides_in(MemoryFormat::kContiguous, shape);
}

std::string shape_text(std::span<const int64_t> shape) { return "[" + join(shape, ", ") + "]"; }

MemoryFormat TensorInfo::format() const {
  const bool has_planes =
      shape.size() < 3 || strides.size() < 3 || strides[1] / shape[2] == strides[2];
  return has_planes ? MemoryFormat::kContiguous : MemoryFormat::kChannelsLast;
}

std::string TensorInfo::encode(std::span<const float> values,
                               std::span<const int64_t> shape) const {
  if (format() == MemoryFormat::kContiguous) return encode_elements(values, type);
  return encode_elements(reordered(values, shape, MemoryFormat::kContiguous, format()), type);
}

ElementType TensorMap::element_type() const {
  if (type == Type::kFloat16) return ElementType::kFp16;
  return type == Type::kBfloat16 ? ElementType::kBf16 : ElementType::kFp32;
}

int64_t Grid::turns(int64_t batch) const {
  return Affine{0, turns_per_set.value_or(1)}.at((work_items.at(batch) - 1) / items_per_group + 1);
}

int64_t Grid::blocks(int64_t batch, int sm_count) const {
  int64_t groups = turns(batch);
  if (persistent) groups = std::min<int64_t>(groups, std::max(1, sm_count / blocks_per_group));
  return Affine{0, blocks_per_group}.at(groups);
}

int64_t Grid::samples_per_turn() const {
  return (items_per_group - 1) / std::max<int64_t>(work_items.per_sample, 1) + 1;
}

const char* name_of(Evidence evidence) {
  constexpr const char* kNames[] = {"estimated", "checked", "measured"};
  return kNames[static_cast<int>(evidence)];
}

const char* name_of(Product product) {
  switch (product) {
    case Product::kNone: return "none";
    case Product::kFfma: return "ffma";
    case Product::kMma: return "mma";
    case Product::kWgmma: return "wgmma";
  }
  KGEN_BUG("product {} has no name", static_cast<int>(product));
}

int64_t Program::size_at(const TensorInfo& tensor, int axis, int64_t launch_batch) const {
  const int64_t size = tensor.shape[axis];
  return axis == tensor.batch_axis ? Affine{0, size / batch}.at(launch_batch) : size;
}

Shape Program::shape_at(const TensorInfo& tensor, int64_t launch_batch) const {
  if (bytes_at(tensor, launch_batch) == std::numeric_limits<int64_t>::max()) {
    throw InputError(kgen::format("at a batch of {}, '{}' of {} would pass 2^63 bytes",
                                  launch_batch, tensor.name, name));
  }
  Shape shape(tensor.shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] = size_at(tensor, axis, launch_batch);
  }
  return shape;
}

int64_t Program::bytes_at(const TensorInfo& tensor, int64_t launch_batch) const {
  const int64_t bytes = element_count(tensor.shape) * element_bytes(tensor.type);
  return tensor.batch_axis ? Affine{0, bytes / batch}.at(launch_batch) : bytes;
}

std::string Numerics::text() const {
  return (is_16_bit(dtype) ? kgen::format("{} tensors", name_of(dtype)) : precision) +
         (memory_format == MemoryFormat::kChannelsLast ? ", channels_last" : "");
}

Numerics Program::numerics() const {
  return {precision, dtype(), memory_format().value_or(MemoryFormat::kContiguous)};
}

int64_t Program::kernel_count() const {
  int64_t count = 0;
  for (const Launch& launch : launches) count += launch.passes.value_or(1);
  return count;
}

bool Program::is_read_by_launches(int weight) const {
  bool is_read = false;
  for (const Launch& launch : launches) {
    for_each_pointer(launch, [&](const Pointer& pointer) {
      is_read |= pointer.space == Space::kWeight && pointer.index == weight;
    });
  }
  return is_read;
}

ElementType Program::dtype() const {
  for (const auto* tensors : {&inputs, &weights}) {
    const auto found = std::ranges::find_if(*tensors, is_float, &TensorInfo::type);
    if (found != tensors->end()) return found->type;
  }
  return ElementType::kFp32;
}

std::optional<MemoryFormat> Program::memory_format() const {
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const TensorInfo& tensor : *tensors) {
      if (tensor.shape.size() > 3 && formats_differ(tensor.shape)) return tensor.format();
    }
  }
  return std::nullopt;
}

void Program::check_batch(int64_t launch_batch) const {
  if (fixed_batch && launch_batch != batch) {
    throw InputError(kgen::format(
        "{} takes only a batch of {}, not {}: op {} of its chain (counting from 0) fixes it: {}",
        name, batch, launch_batch, fixed_batch->op_index, fixed_batch->reason));
  }
  if (launch_batch < 1 || launch_batch > max_batch) {
    throw InputError(
        kgen::format("{} takes a batch from 1 to {}, not {}", name, max_batch, launch_batch));
  }
}

bool runs_on(std::string_view architecture, int compute_capability) {
  constexpr std::string_view kPrefix = "sm_";
  if (!architecture.starts_with(kPrefix)) return false;
  int built_for = 0;
  const char* end = architecture.data() + architecture.size();
  const char* suffix = std::from_chars(architecture.data() + kPrefix.size(), end, built_for).ptr;
  // The suffix "a" marks instructions of one chip alone; other code runs on its later siblings too.
  if (std::string_view(suffix, end) == "a") return compute_capability == built_for;
  return compute_capability / 10 == built_for / 10 && compute_capability >= built_for;
}

}  // namespace kgen::runtime
