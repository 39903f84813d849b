#include "runtime/loaded_program.h"

#include <algorithm>
#include <limits>

#include "runtime/tensor_map.h"
#include "runtime/weight_set.h"
#include "support/error.h"

namespace kgen::runtime {
namespace {

constexpr int64_t kMaxGridBlocks = std::numeric_limits<int32_t>::max();

void check_device(const Context& context, const Program& program) {
  const Driver& driver = context.driver();
  if (driver.is_emulator()) return;  // it reads the PTX, and says itself what it cannot run
  const DeviceProperties& device = context.device();
  if (!runs_on(program.architecture, device.compute_capability)) {
    throw WrongGpuError(
        kgen::format("{0} was built for {1}, but {2} is sm_{3}; tune it with --arch sm_{3}",
                     program.name, program.architecture, device.name, device.compute_capability));
  }
  if (driver.version() < program.min_driver_version) {
    throw OldDriverError(kgen::format(
        "{} needs a driver for CUDA {}, and this one supports {}; update the NVIDIA driver",
        program.name, cuda_version_text(program.min_driver_version),
        cuda_version_text(driver.version())));
  }
}

LoadedModule load_module(const Context& context, const Module& module) {
  const Driver& driver = context.driver();
  // The driver would compile any text that it was given, into code that nobody has checked.
  if (!driver.is_emulator() && !module.cubin.starts_with("\177ELF")) {
    throw InputError(kgen::format("module {} has no cubin, so no GPU can run it", module.name));
  }
  return {context, module.name, driver.is_emulator() ? module.ptx : module.cubin};
}

// The opt-in belongs to the kernel, which several launches may share.
int most_shared_bytes(const Program& program, const Launch& launch) {
  int most = 0;
  for (const auto* launches : {&program.bind_launches, &program.launches}) {
    for (const Launch& other : *launches) {
      if (other.module == launch.module && other.kernel == launch.kernel) {
        most = std::max(most, other.dynamic_shared_bytes);
      }
    }
  }
  return most;
}

void check_addresses(const char* kind, std::span<const TensorInfo> tensors,
                     std::span<const CUdeviceptr> addresses) {
  if (addresses.size() != tensors.size()) {
    throw InputError(kgen::format(
        "the program takes {} {}s ({}), but was given {}", tensors.size(), kind,
        join(tensors, ", ", [](auto& tensor) { return tensor.name; }), addresses.size()));
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorInfo& tensor = tensors[index];
    if (addresses[index] == 0) throw InputError(kgen::format("{} '{}' is null", kind, tensor.name));
    if (addresses[index] % tensor.alignment_bytes != 0) {
      throw InputError(kgen::format(
          "{} '{}' is at {:#x}, which is no multiple of {} bytes; copy it to a fresh allocation",
          kind, tensor.name, addresses[index], tensor.alignment_bytes));
    }
  }
}

void check_workspace(const Call& call, int64_t needed_bytes) {
  if (needed_bytes == 0) return;
  const int64_t given_bytes = call.workspace ? call.workspace_bytes : 0;
  if (given_bytes < needed_bytes) {
    throw InputError(kgen::format("the workspace has {} bytes, but a batch of {} needs {}",
                                  given_bytes, call.batch, needed_bytes));
  }
  if (call.workspace % kArenaAlignmentBytes != 0) {
    throw InputError(kgen::format("the workspace is at {:#x}, which is no multiple of {} bytes",
                                  call.workspace, kArenaAlignmentBytes));
  }
}

// Kernels read while they write, and in no fixed order, so they cannot work in place.
void check_overlaps(const Program& program, const Call& call) {
  struct Extent {
    const char* kind;
    std::string_view name;
    CUdeviceptr start;
    int64_t bytes;
  };
  const size_t input_count = call.inputs.size();
  const size_t tensor_count = input_count + call.outputs.size();
  const auto extent = [&](size_t index) -> Extent {
    if (index == tensor_count) {
      return {"the workspace of", program.name, call.workspace,
              program.workspace_bytes.at(call.batch)};
    }
    const bool is_input = index < input_count;
    if (!is_input) index -= input_count;
    const TensorInfo& tensor = (is_input ? program.inputs : program.outputs)[index];
    return {is_input ? "input" : "output", tensor.name,
            (is_input ? call.inputs : call.outputs)[index], program.bytes_at(tensor, call.batch)};
  };
  for (size_t index = input_count; index <= tensor_count; ++index) {
    const Extent written = extent(index);
    for (size_t earlier = 0; earlier < index; ++earlier) {
      const Extent other = extent(earlier);
      if (std::max(written.start, other.start) <
          std::min(written.start + written.bytes, other.start + other.bytes)) {
        throw InputError(kgen::format("{} '{}' overlaps {} '{}'; give it memory of its own",
                                      written.kind, written.name, other.kind, other.name));
      }
    }
  }
}

CUresult launch_dependently(const Driver& driver, CUfunction kernel, const Launch& launch,
                            unsigned blocks, CUstream stream, void** parameters) {
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .value = {.programmaticStreamSerializationAllowed = 1}};
  const CUlaunchConfig config = {
      .gridDimX = blocks,
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = static_cast<unsigned>(launch.threads),
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = static_cast<unsigned>(launch.dynamic_shared_bytes),
      .hStream = stream,
      .attrs = &early,
      .numAttrs = 1};
  return driver->cuLaunchKernelEx(&config, kernel, parameters, nullptr);
}

}  // namespace

struct LoadedProgram::Addresses {
  int64_t batch = 0;
  std::span<const CUdeviceptr> inputs;
  std::span<const CUdeviceptr> weights;
  std::span<const CUdeviceptr> outputs;
  CUdeviceptr workspace = 0;
  CUdeviceptr packed = 0;
  std::span<const CUdeviceptr> copies;

  CUdeviceptr of(const Pointer& pointer) const {
    const int64_t offset = pointer.offset_bytes.at(batch);
    switch (pointer.space) {
      case Space::kInput: return inputs[pointer.index] + offset;
      case Space::kWeight: return weights[pointer.index] + offset;
      case Space::kOutput: return outputs[pointer.index] + offset;
      case Space::kWorkspace: return workspace + offset;
      case Space::kCopy: return copies[pointer.index] + offset;
      case Space::kPacked: break;
    }
    return packed + offset;
  }
};

LoadedProgram::LoadedProgram(const Context& context, Program program)
    : context_(context), program_(std::move(program)) {
  const auto defect = find_defect(program_);
  KGEN_CHECK(!defect, "program {} has a defect: {}", program_.name, *defect);
  check_device(context, program_);
  for (const Module& module : program_.modules) {
    modules_.push_back(load_module(context, module));
  }
  if (const std::optional<MergedBinds>& merged = program_.merged_binds) {
    modules_.push_back(load_module(context, merged->module));
    for (const MergedBinds::Launch& launch : merged->launches)
      bind_kernels_.push_back(modules_.back().kernel(launch.kernel));
  } else {
    for (const Launch& launch : program_.bind_launches)
      bind_kernels_.push_back(load_kernel(launch));
  }
  for (const Launch& launch : program_.launches) kernels_.push_back(load_kernel(launch));
}

CUfunction LoadedProgram::load_kernel(const Launch& launch) const {
  const Driver& driver = context_.driver();
  CUfunction kernel =
      modules_[launch.module].kernel(launch.kernel, most_shared_bytes(program_, launch));
  if (driver.is_emulator() && launch.registers > 0 &&
      driver.emulator().set_register_count(kernel, launch.registers) != 0) {
    driver.fail(CUDA_ERROR_INVALID_VALUE, "give kernel " + launch.kernel + " its registers");
  }
  return kernel;
}

LoadedProgram::Addresses LoadedProgram::checked_addresses(const WeightSet& weights,
                                                          const Call& call) const {
  if (std::ranges::count(weights.programs_, this) == 0) {
    throw InputError(
        kgen::format("the weight set was made for another program than {}", program_.name));
  }
  program_.check_batch(call.batch);
  for (const Launch& launch : program_.launches) {
    if (launch.grid.blocks(call.batch, context_.device().sm_count) > kMaxGridBlocks) {
      throw InputError(
          kgen::format("a batch of {} gives kernel {} more blocks than a grid holds; split it",
                       call.batch, launch.kernel));
    }
  }
  check_addresses("input", program_.inputs, call.inputs);
  check_addresses("output", program_.outputs, call.outputs);
  check_workspace(call, program_.workspace_bytes.at(call.batch));
  check_overlaps(program_, call);
  return {.batch = call.batch,
          .inputs = call.inputs,
          .weights = weights.addresses_,
          .outputs = call.outputs,
          .workspace = call.workspace,
          .packed = weights.packed_.address()};
}

void LoadedProgram::launch(const WeightSet& weights, const Call& call) const {
  const Addresses addresses = checked_addresses(weights, call);
  for (size_t index = 0; index < kernels_.size(); ++index) {
    enqueue(program_.launches[index], kernels_[index], addresses, call.stream, index > 0);
  }
}

void LoadedProgram::launch_one(size_t index, const WeightSet& weights, const Call& call) const {
  KGEN_CHECK(index < kernels_.size(), "{} has no launch {}", program_.name, index);
  enqueue(program_.launches[index], kernels_[index], checked_addresses(weights, call), call.stream);
}

void LoadedProgram::check_weights(std::span<const CUdeviceptr> weights) const {
  check_addresses("weight", program_.weights, weights);
}

void LoadedProgram::bind(std::span<const CUdeviceptr> weights, WeightSet& set,
                         CUstream stream) const {
  const Driver& driver = context_.driver();
  const Addresses addresses{.batch = program_.batch,
                            .weights = weights,
                            .packed = set.packed_.address(),
                            .copies = set.addresses_};
  for (size_t index = 0; index < bind_kernels_.size(); ++index) {
    if (!program_.merged_binds) {
      enqueue(program_.bind_launches[index], bind_kernels_[index], addresses, stream);
      continue;
    }
    const MergedBinds::Launch& launch = program_.merged_binds->launches[index];
    std::ranges::transform(launch.addresses, set.table_.begin(),
                           [&](const Pointer& pointer) { return addresses.of(pointer); });
    void* table = set.table_.data();
    const CUresult result =
        driver->cuLaunchKernel(bind_kernels_[index], launch.blocks, 1, 1, launch.threads, 1, 1, 0,
                               stream, &table, nullptr);
    if (result != CUDA_SUCCESS) driver.fail(result, "run kernel " + launch.kernel);
  }
}

void LoadedProgram::enqueue(const Launch& launch, CUfunction kernel, const Addresses& addresses,
                            CUstream stream, bool follows_a_kernel) const {
  const Driver& driver = context_.driver();

  // The driver copies the values before it returns, so they can live on the stack.
  CUtensorMap maps[Launch::kMaxTensorMaps];
  CUdeviceptr pointers[Launch::kMaxArguments];
  void* parameters[Launch::kMaxArguments];
  auto batch = static_cast<int32_t>(addresses.batch);
  int32_t pass = 0;

  CUtensorMap* next_map = maps;
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    if (const auto* pointer = std::get_if<Pointer>(&launch.arguments[index])) {
      pointers[index] = addresses.of(*pointer);
      parameters[index] = &pointers[index];
    } else if (const auto* recipe = std::get_if<TensorMap>(&launch.arguments[index])) {
      const CUresult result =
          encode_map(driver, *recipe, addresses.of(recipe->base), batch, *next_map);
      if (result != CUDA_SUCCESS) driver.fail(result, "encode a tensor map for " + launch.kernel);
      parameters[index] = next_map++;
    } else {
      parameters[index] =
          std::holds_alternative<BatchSize>(launch.arguments[index]) ? &batch : &pass;
    }
  }

  const int64_t blocks = launch.grid.blocks(batch, context_.device().sm_count);
  for (; pass < launch.passes.value_or(1); ++pass) {
    const CUresult result =
        (follows_a_kernel || pass > 0) && launch.awaits_earlier.value_or(false)
            ? launch_dependently(driver, kernel, launch, blocks, stream, parameters)
            : driver->cuLaunchKernel(kernel, blocks, 1, 1, launch.threads, 1, 1,
                                     launch.dynamic_shared_bytes, stream, parameters, nullptr);
    if (result != CUDA_SUCCESS) driver.fail(result, "run kernel " + launch.kernel);
  }
}

}  // namespace kgen::runtime
