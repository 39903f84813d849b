// Launches: the real driver's checks, then the run, then its reports and counters.
#include "emulator/machine/launch.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>
#include <utility>

#include "emulator/base/arithmetic.h"
#include "emulator/driver/limits.h"
#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace {

std::string text_of(const Dim3& extent) {
  return concat(extent[0], " x ", extent[1], " x ", extent[2]);
}

// What a launch's attributes ask for.
struct Attributes {
  Dim3 cluster{};  // all 0 if they do not say
  bool is_dependent = false;
};

Attributes read_attributes(const CUlaunchConfig& request) {
  Attributes attributes;
  for (const CUlaunchAttribute& attribute : std::span(request.attrs, request.numAttrs)) {
    const CUlaunchAttributeValue& value = attribute.value;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      attributes.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      attributes.is_dependent = value.programmaticStreamSerializationAllowed != 0;
    require(attribute.id != CU_LAUNCH_ATTRIBUTE_COOPERATIVE || !value.cooperative,
            CUDA_ERROR_NOT_SUPPORTED, "the emulator's blocks cannot wait for other clusters");
  }
  return attributes;
}

// From the kernel's directives and the launch's attribute, which must agree.
void set_cluster(LaunchConfig& config, const Dim3& requested) {
  const ptx::LaunchBounds& bounds = config.kernel->bounds;
  const auto invalid = [&](const auto&... why) {
    return DriverError{CUDA_ERROR_INVALID_CLUSTER_SIZE, concat(config.kernel->name, ": ", why...)};
  };
  const Dim3& cluster = requested == Dim3{} ? bounds.required_cluster : requested;
  if (cluster == Dim3{}) {
    if (bounds.needs_cluster) throw invalid(".explicitcluster needs the size of a cluster");
    return;
  }
  if (bounds.required_cluster != Dim3{} && bounds.required_cluster != cluster) {
    throw invalid("the cluster is ", text_of(cluster), ", but .reqnctapercluster is ",
                  text_of(bounds.required_cluster));
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (cluster[axis] == 0 || config.grid[axis] % cluster[axis] != 0) {
      throw invalid("the grid of ", text_of(config.grid), " is no multiple of the cluster of ",
                    text_of(cluster));
    }
  }
  uint32_t most = config.settings.capability >= 90 ? kMaxClusterBlocks : 1;
  if (bounds.max_cluster_blocks) most = std::min(most, bounds.max_cluster_blocks);
  const uint64_t blocks = uint64_t{cluster[0]} * cluster[1] * cluster[2];
  if (blocks > most) throw invalid("the cluster has ", blocks, " blocks; the limit is ", most);
  config.cluster = cluster;
  config.has_explicit_cluster = true;
}

void check_limits(const LaunchConfig& config, const CUfunc_st& function) {
  const Kernel& kernel = *config.kernel;
  const auto invalid = [&](const auto&... why) {
    return DriverError{CUDA_ERROR_INVALID_VALUE, concat(kernel.name, ": ", why...)};
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (config.grid[axis] == 0 || config.grid[axis] > kMaxGrid[axis]) {
      throw invalid("the grid is ", text_of(config.grid), "; it can be 1 to ", text_of(kMaxGrid));
    }
    if (config.block[axis] == 0 || config.block[axis] > kMaxBlock[axis]) {
      throw invalid("the block is ", text_of(config.block), "; it can be 1 to ",
                    text_of(kMaxBlock));
    }
  }
  const uint32_t threads = config.block_threads();
  const ptx::LaunchBounds& bounds = kernel.bounds;
  const uint32_t most =
      bounds.max_threads ? std::min(bounds.max_threads, kMaxBlockThreads) : kMaxBlockThreads;
  if (threads > most) throw invalid("the block has ", threads, " threads; the limit is ", most);
  if (bounds.required_block[0] && bounds.required_block != config.block) {
    throw invalid("the block is ", text_of(config.block), ", but .reqntid is ",
                  text_of(bounds.required_block));
  }
  if (config.dynamic_shared_bytes > static_cast<uint32_t>(function.max_dynamic_shared_bytes)) {
    throw invalid(config.dynamic_shared_bytes, " bytes of dynamic shared memory are more than its ",
                  function.max_dynamic_shared_bytes.load(), "; raise that with cuFuncSetAttribute");
  }
  require(threads <= max_block_threads(function), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, kernel.name,
          ": ", threads, " threads of ", config.registers, " registers do not fit in an SM");
}

std::vector<std::byte> pack_parameters(const Kernel& kernel, void** arguments, void** extra) {
  require_value(!arguments || !extra, "give the arguments one way, not both");
  std::vector<std::byte> packed(kernel.parameter_bytes);
  if (packed.empty()) return packed;
  if (arguments) {
    for (const Parameter& parameter : kernel.parameters) {
      require_value(*arguments != nullptr, kernel.name, ": the pointer to an argument is null");
      std::memcpy(packed.data() + parameter.offset, *arguments++, parameter.bytes);
    }
    return packed;
  }
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  require_value(buffer && size && *size >= packed.size(), kernel.name, " takes ", packed.size(),
                " bytes of arguments");
  std::memcpy(packed.data(), buffer, packed.size());
  return packed;
}

CUresult code_of(Hazard kind) {
  switch (kind) {
    case Hazard::kOutOfBounds: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case Hazard::kMisaligned: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case Hazard::kIllegalOperand: return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    default: return CUDA_ERROR_LAUNCH_FAILED;
  }
}

void keep_report(const Report& report, bool is_error) {
  auto& stored = this_thread().reports.emplace_back();
  stored.text = report.text;
  stored.view = {name_of(report.kind), stored.text.c_str(), is_error, report.ptx_line};
}

void keep_counters(const LaunchConfig& config, std::vector<Counters> blocks) {
  auto& stored = this_thread().launches.emplace_back();
  stored.kernel = config.kernel->name;
  stored.blocks = std::move(blocks);
  for (const Counters& block : stored.blocks) stored.total += block;
  stored.view = {stored.kernel.c_str(),  config.grid_blocks(),  stored.blocks.size(),
                 config.block_threads(), config.shared_bytes(), &stored.total};
}

InFlight run(LaunchConfig config, InFlight before) {
  config.in_flight = std::move(before);
  ThreadState& thread = this_thread();
  thread.reports.clear();
  if (config.selected_blocks) {
    std::erase_if(*config.selected_blocks,
                  [&](uint64_t block) { return block >= config.grid_blocks(); });
  }
  if (thread.progress) {
    thread.running_kernel = config.kernel->name.c_str();
    config.progress = [&](uint64_t done, uint64_t total) {
      return thread.progress(thread.progress_user, done, total) == 0;
    };
  }

  LaunchResult result = Launch::run(config, driver().memory);
  for (const Report& warning : result.warnings) {
    keep_report(warning, false);
    if (config.settings.log) std::fprintf(stderr, "emulator: warning: %s\n", warning.text.c_str());
  }
  if (result.error) {
    keep_report(*result.error, true);
    throw DriverError{code_of(result.error->kind), result.error->text};
  }
  require(!result.was_stopped, CUDA_ERROR_LAUNCH_TIMEOUT, config.kernel->name, " was stopped");
  if (config.settings.counters) keep_counters(config, std::move(result.block_counters));
  return std::move(result.in_flight);
}

void launch(const CUlaunchConfig& request, CUfunction handle, void** arguments, void** extra) {
  ThreadState& thread = this_thread();
  thread.reports.clear();
  const auto function = driver().functions.find(handle);
  check_stream(request.hStream);
  LaunchConfig config{.kernel = function->kernel.get(),
                      .grid = {request.gridDimX, request.gridDimY, request.gridDimZ},
                      .block = {request.blockDimX, request.blockDimY, request.blockDimZ},
                      .dynamic_shared_bytes = request.sharedMemBytes,
                      .registers = static_cast<uint32_t>(round_up(registers_of(*function), 8)),
                      .settings = driver().settings(),
                      .selected_blocks = thread.selected_blocks};
  check_limits(config, *function);
  const Attributes attributes = read_attributes(request);
  set_cluster(config, attributes.cluster);
  config.parameters = pack_parameters(*config.kernel, arguments, extra);
  // Before Hopper, launches in a stream never overlap.
  const bool is_dependent = attributes.is_dependent && config.settings.capability >= 90;
  // A graph does not keep the module loaded.
  enqueue_launch(request.hStream,
                 [handle, is_dependent, config = std::move(config)](InFlight before) {
                   const auto loaded = driver().functions.find(handle);
                   return run(config, is_dependent ? std::move(before) : InFlight{});
                 });
}

}  // namespace

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  return api_call(Needs::kContext, [&] {
    require_value(config != nullptr, "the launch configuration is null");
    launch(*config, function, arguments, extra);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void** arguments, void** extra) {
  const CUlaunchConfig config{grid_x,  grid_y,       grid_z, block_x, block_y,
                              block_z, shared_bytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, arguments, extra);
}
