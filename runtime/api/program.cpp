// Loading programs, asking about them, and launching them.
#include <algorithm>

#include "runtime/api/handles.h"
#include "runtime/api/select.h"
#include "runtime/api/tensors.h"
#include "runtime/cache.h"
#include "runtime/program/program_file.h"
#include "support/files.h"

using namespace kgen;
using namespace kgen::runtime;
using namespace kgen::runtime::api;

static_assert(KGEN_WORKSPACE_ALIGNMENT == kArenaAlignmentBytes);

namespace {

// `select` takes the selector and the context, and returns the programs.
template <typename Select>
kgen_status load(const kgen_device* device, const kgen_selector* selector, kgen_program** handle,
                 Select select) {
  return make_handle(handle, [&] {
    const Context& context = *required(device, "the device")->context;
    std::vector<Program> programs = select(read_struct(selector), context);
    check_api_limits(programs.front());
    return new kgen_program{
        make_on_device<TunedBatches>(context, device->context, context, std::move(programs))};
  });
}

const Program& program_of(const kgen_program* handle) {
  return required(handle, "the program")->batches->largest().program();
}

int64_t asked_batch(const Program& program, int64_t batch) {
  if (batch == 0) return program.batch;
  program.check_batch(batch);
  return batch;
}

const std::vector<TensorInfo>& tensors_of(const Program& program, kgen_role role) {
  switch (role) {
    case KGEN_INPUT: return program.inputs;
    case KGEN_WEIGHT: return program.weights;
    case KGEN_OUTPUT: return program.outputs;
    default: throw InputError(kgen::format("{} is no role of a tensor", role));
  }
}

}  // namespace

kgen_status kgen_program_load_file(const kgen_device* device, const char* path,
                                   const kgen_selector* selector, kgen_program** program) {
  return load(device, selector, program, [&](const kgen_selector& wanted, const Context& context) {
    required(path, "the path");
    const FileContent file = reading_a_file([&] { return FileContent(path); });
    return select_from_file(decode_programs(file.bytes(), path), path, wanted, context);
  });
}

kgen_status kgen_program_load_memory(const kgen_device* device, const void* data, size_t bytes,
                                     const kgen_selector* selector, kgen_program** program) {
  return load(device, selector, program, [&](const kgen_selector& wanted, const Context& context) {
    const std::string origin = "the program file in memory";
    const std::string_view file(static_cast<const char*>(required(data, "the data")), bytes);
    return select_from_file(decode_programs(file, origin), origin, wanted, context);
  });
}

kgen_status kgen_program_load_cache(const kgen_device* device, const char* directory,
                                    const kgen_selector* selector, kgen_program** program) {
  return load(device, selector, program, [&](const kgen_selector& wanted, const Context& context) {
    return select_from_cache(directory ? directory : reading_a_file(Cache::default_directory),
                             wanted, context);
  });
}

void kgen_program_free(kgen_program* program) { delete program; }

kgen_status kgen_program_get_info(const kgen_program* handle, kgen_program_info* info) {
  return guarded([&] {
    const Program& program = program_of(handle);
    write_struct({.name = program.name.c_str(),
                  .architecture = program.architecture.c_str(),
                  .precision = program.precision.c_str(),
                  .tuned_batch = program.batch,
                  .min_batch = program.fixed_batch ? program.batch : 1,
                  .max_batch = program.fixed_batch ? program.batch : program.max_batch,
                  .input_count = program.inputs.size(),
                  .weight_count = program.weights.size(),
                  .output_count = program.outputs.size(),
                  .kernel_count = static_cast<size_t>(program.kernel_count()),
                  .evidence = name_of(handle->batches->evidence())},
                 info);
  });
}

kgen_status kgen_program_get_tensor(const kgen_program* handle, kgen_role role, size_t index,
                                    int64_t batch, kgen_tensor_info* info) {
  return guarded([&] {
    const Program& program = program_of(handle);
    const std::vector<TensorInfo>& tensors = tensors_of(program, role);
    if (index >= tensors.size()) {
      throw InputError(kgen::format("{} has {} tensors in that role, so none has the index {}",
                                    program.name, tensors.size(), index));
    }
    const TensorInfo& tensor = tensors[index];
    batch = asked_batch(program, batch);
    const Shape shape = program.shape_at(tensor, batch);
    const Shape strides = strides_in(tensor.format(), shape);
    kgen_tensor_info answer{.name = tensor.name.c_str(),
                            .dtype = dtype_of(tensor.type),
                            .rank = static_cast<int32_t>(shape.size()),
                            .batch_axis = tensor.batch_axis.value_or(-1),
                            .bytes = static_cast<size_t>(program.bytes_at(tensor, batch)),
                            .alignment_bytes = static_cast<size_t>(tensor.alignment_bytes)};
    std::copy(shape.begin(), shape.end(), answer.shape);
    std::copy(strides.begin(), strides.end(), answer.strides);
    write_struct(answer, info);
  });
}

kgen_status kgen_program_get_workspace(const kgen_program* handle, int64_t batch, size_t* bytes) {
  return guarded([&] {
    const Program& program = program_of(handle);
    *required(bytes, "the place for the size") =
        handle->batches->workspace_bytes(asked_batch(program, batch));
  });
}

kgen_status kgen_launch(const kgen_program* handle, const kgen_weights* weights,
                        const kgen_launch_args* given) {
  return guarded([&] {
    const Program& program = program_of(handle);
    const kgen_launch_args args = read_struct(required(given, "the struct of arguments"));
    const TensorArray inputs("input", args.inputs, args.input_count);
    const TensorArray outputs("output", args.outputs, args.output_count);
    inputs.refuse_others(program.inputs);
    outputs.refuse_others(program.outputs);
    const int64_t batch = batch_of(program, inputs);
    const TensorAddresses input_addresses(program, program.inputs, inputs, batch);
    const TensorAddresses output_addresses(program, program.outputs, outputs, batch);

    const LoadedProgram& loaded = handle->batches->serving(batch);
    const ContextScope scope(loaded.context());
    loaded.launch(*required(weights, "the weight set")->set,
                  {.batch = batch,
                   .inputs = input_addresses.all(),
                   .outputs = output_addresses.all(),
                   .workspace = address_of(args.workspace),
                   .workspace_bytes = static_cast<int64_t>(args.workspace_bytes),
                   .stream = args.stream});
  });
}
