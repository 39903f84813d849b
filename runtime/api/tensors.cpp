#include "runtime/api/tensors.h"

#include <algorithm>

#include "runtime/api/handles.h"

namespace kgen::runtime::api {
namespace {

std::span<const int64_t> shape_of(const kgen_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

std::string type_name(kgen_dtype dtype) {
  for (const ElementType type : kElementTypes) {
    if (dtype_of(type) == dtype) return std::string(name_of(type));
  }
  return dtype == KGEN_FLOAT64 ? "fp64" : kgen::format("of type {}", dtype);
}

// As in PyTorch, an axis of size 1 may have any stride. The tensor has the wanted shape at some
// batch, which changes only the strides of such axes.
bool has_strides(const kgen_tensor& tensor, const TensorInfo& wanted) {
  if (!tensor.strides) return wanted.format() == MemoryFormat::kContiguous;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != wanted.strides[axis]) return false;
  }
  return true;
}

void check_layout(const char* role, const kgen_tensor& tensor, const Program& program,
                  const TensorInfo& wanted) {
  if (tensor.dtype != dtype_of(wanted.type)) {
    throw StatusError(KGEN_ERROR_UNSUPPORTED_TENSOR,
                      kgen::format("{} '{}' is {}, but {} takes {}; convert it", role, tensor.name,
                                   type_name(tensor.dtype), program.name, name_of(wanted.type)));
  }
  if (has_strides(tensor, wanted)) return;
  const std::span<const int64_t> shape = shape_of(tensor);
  const Shape given = tensor.strides ? Shape(tensor.strides, tensor.strides + tensor.rank)
                                     : contiguous_strides(shape);
  throw StatusError(
      KGEN_ERROR_UNSUPPORTED_TENSOR,
      kgen::format(
          "{} '{}' of shape {} has strides {}, but {} takes {} ({}); copy it into that order", role,
          tensor.name, shape_text(shape), shape_text(given), program.name,
          shape_text(strides_in(wanted.format(), shape)), name_of(wanted.format())));
}

bool has_shape(const kgen_tensor& tensor, const Program& program, const TensorInfo& wanted,
               int64_t batch) {
  if (tensor.rank != std::ssize(wanted.shape)) return false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] != program.size_at(wanted, axis, batch)) return false;
  }
  return true;
}

}  // namespace

kgen_dtype dtype_of(ElementType type) {
  // In the order of ElementType.
  constexpr kgen_dtype kDtypes[] = {KGEN_FLOAT32, KGEN_FLOAT16, KGEN_BFLOAT16,
                                    KGEN_INT64,   KGEN_INT32,   KGEN_BOOL};
  return kDtypes[static_cast<int>(type)];
}

TensorArray::TensorArray(const char* role, const kgen_tensor* first, size_t count)
    : role_(role), first_(first), count_(count) {
  if (count > 0 && !first) throw InputError(kgen::format("the array of {}s is null", role));
  for (size_t index = 0; index < count; ++index) {
    const kgen_tensor tensor = read_struct(at(index));
    if (tensor.struct_size != first->struct_size || !tensor.name) {
      throw InputError(
          kgen::format("{} {} needs a name, and the same struct_size as the others", role, index));
    }
  }
}

const kgen_tensor* TensorArray::at(size_t index) const {
  const auto* bytes = reinterpret_cast<const char*>(first_);
  return reinterpret_cast<const kgen_tensor*>(bytes + index * first_->struct_size);
}

kgen_tensor TensorArray::find(const TensorInfo& wanted) const {
  std::optional<size_t> found;
  for (size_t index = 0; index < count_; ++index) {
    if (wanted.name != at(index)->name) continue;
    if (found) throw InputError(kgen::format("{} '{}' is given twice", role_, wanted.name));
    found = index;
  }
  if (!found) {
    throw InputError(kgen::format("{} '{}' is missing; give a tensor of that name, shaped like {}",
                                  role_, wanted.name, shape_text(wanted.shape)));
  }
  return shaped(*found);
}

bool TensorArray::is_in_order(std::span<const TensorInfo> wanted) const {
  size_t index = 0;
  while (index < std::min(count_, wanted.size()) && wanted[index].name == at(index)->name) ++index;
  return index == count_ && index == wanted.size();
}

kgen_tensor TensorArray::shaped(size_t index) const {
  const kgen_tensor tensor = read_struct(at(index));
  if (tensor.rank < 0 || tensor.rank > KGEN_MAX_RANK || (tensor.rank > 0 && !tensor.shape)) {
    throw InputError(kgen::format("{} '{}' needs a rank from 0 to {}, and a shape of that length",
                                  role_, tensor.name, int{KGEN_MAX_RANK}));
  }
  return tensor;
}

void TensorArray::refuse_others(std::span<const TensorInfo> wanted) const {
  for (size_t index = 0; index < count_; ++index) {
    const char* name = at(index)->name;
    const auto has_name = [&](const TensorInfo& each) { return each.name == name; };
    if (std::any_of(wanted.begin(), wanted.end(), has_name)) continue;
    throw InputError(
        kgen::format("the program has no {} '{}'; it has {}", role_, name,
                     join(wanted, ", ", [](const TensorInfo& each) { return each.name; })));
  }
}

int64_t batch_of(const Program& program, const TensorArray& inputs) {
  if (program.inputs.empty() || program.inputs.front().shape.empty()) return program.batch;
  const kgen_tensor first = inputs.find(program.inputs.front());
  // The check of its shape will refuse one of another rank.
  if (first.rank != std::ssize(program.inputs.front().shape)) return program.batch;
  program.check_batch(first.shape[0]);
  return first.shape[0];
}

TensorAddresses::TensorAddresses(const Program& program, std::span<const TensorInfo> wanted,
                                 const TensorArray& given, int64_t batch)
    : count_(wanted.size()) {
  const bool is_in_order = given.is_in_order(wanted);
  for (size_t index = 0; index < count_; ++index) {
    const kgen_tensor tensor = is_in_order ? given.shaped(index) : given.find(wanted[index]);
    if (!has_shape(tensor, program, wanted[index], batch)) {
      throw InputError(kgen::format("{} '{}' has shape {}, but {} needs {}", given.role(),
                                    tensor.name, shape_text(shape_of(tensor)), program.name,
                                    shape_text(program.shape_at(wanted[index], batch))));
    }
    check_layout(given.role(), tensor, program, wanted[index]);
    addresses_[index] = address_of(tensor.data);
  }
}

void check_api_limits(const Program& program) {
  const auto has_too_many_axes = [](const TensorInfo& tensor) {
    return tensor.shape.size() > KGEN_MAX_RANK;
  };
  for (const auto* tensors : {&program.inputs, &program.weights, &program.outputs}) {
    if (tensors->size() > TensorAddresses::kMaxCount ||
        std::any_of(tensors->begin(), tensors->end(), has_too_many_axes)) {
      throw StatusError(KGEN_ERROR_UNSUPPORTED_TENSOR,
                        kgen::format("{} has more than {} inputs, weights or outputs, or one with "
                                     "more than {} axes; split its chain",
                                     program.name, TensorAddresses::kMaxCount, int{KGEN_MAX_RANK}));
    }
  }
}

}  // namespace kgen::runtime::api
