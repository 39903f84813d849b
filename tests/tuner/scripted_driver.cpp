// A driver library that passes for an H100: the emulator, with its extension hidden and a scripted
// clock. The tuner's GPU branch is tested through it, as $KGEN_DRIVER.
//
// $KGEN_TEST_SCRIPT is a list of TEXT=ACT, parted by spaces. A kernel takes every act whose TEXT is
// in its module's PTX:
//
//   a number   it takes so many milliseconds (1 otherwise)
//   spiky      every fifth trial takes a hundred times as long
//   erratic    every other trial takes twice as long
//   idle       it writes nothing
//   wrong      it subtracts wherever it should add two floats
//   fault      it ruins the context
//   tire       it ruins the context at its 50th launch
//   flaky      it ruins the context once $KGEN_TEST_LOG shows 20 timed trials
//   hang       the next synchronisation never returns
//   crash      it ends the process
//   shirk      as a microbenchmark, it runs half of its rounds
//
// The microbenchmarks of `kgen calibrate` take no number: tests/calibrate/scripted_clock.h times
// them.
//
// $KGEN_TEST_GPU replaces the device's name. $KGEN_TEST_LOG names a file that gets a letter for
// each step of a timing: Launch, Synchronise, Flush, Record, Elapsed; and H as a kernel hangs.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/driver.h"
#include "selftest/graph_api.h"
#include "tests/calibrate/scripted_clock.h"

// In two steps, so that the name is the one that cuda.h's macros have replaced.
#define QUOTE(text) #text
#define SYMBOL(name) QUOTE(name)
#define EMULATED(name) reinterpret_cast<decltype(&::name)>(dlsym(emulator, SYMBOL(name)))

namespace {

void* const emulator = dlopen(KGEN_EMULATOR, RTLD_NOW | RTLD_LOCAL);

constexpr double kEventsMs = 0.1;  // that two events add to the microbenchmarks between them

struct Part {
  std::set<std::string> acts;
  float time_ms = 1;
  int launches = 0;
  bool is_microbenchmark = false;
  size_t code = 0;
  int wgmma_channels = 0;
};

std::map<CUmodule, Part> module_parts;
std::map<CUfunction, Part> kernel_parts;
bool is_ruined = false;
bool is_hung = false;
bool is_clock_running = false;
float clock_ms = 0;

const char* environment(const char* name, const char* otherwise) {
  return std::getenv(name) ? std::getenv(name) : otherwise;
}

kgen::testing::ScriptedClock& scripted_clock() {
  static kgen::testing::ScriptedClock clock(emulator);
  return clock;
}

void log(char step) {
  std::ofstream(environment("KGEN_TEST_LOG", "/dev/null"), std::ios::app) << step;
}

bool has_flaked_out() {
  std::string steps;
  std::ifstream(environment("KGEN_TEST_LOG", "/dev/null")) >> steps;
  return std::count(steps.begin(), steps.end(), 'E') >= 20;
}

// A GPU is given cubins alone. One that was compiled with line information holds its own PTX.
std::string ptx_in(const char* cubin) {
  const auto* file = reinterpret_cast<const Elf64_Ehdr*>(cubin);
  std::vector<Elf64_Shdr> sections(file->e_shnum);  // a cubin does not align them
  std::memcpy(sections.data(), cubin + file->e_shoff, sections.size() * sizeof(Elf64_Shdr));
  const char* names = cubin + sections[file->e_shstrndx].sh_offset;
  std::string ptx;
  for (const Elf64_Shdr& section : sections) {
    if (std::string_view(names + section.sh_name) == ".nv_debug_ptx_txt")
      ptx.assign(cubin + section.sh_offset, section.sh_size);
  }
  std::replace(ptx.begin(), ptx.end(), '\0', '\n');
  return ptx;
}

Part part_for(const std::string& ptx) {
  Part part{.is_microbenchmark = ptx.find(".entry calibrate_") != ptx.npos,
            .code = std::hash<std::string>()(ptx)};
  if (const size_t shape = ptx.find(".m64n"); shape != ptx.npos) {
    part.wgmma_channels = std::atoi(&ptx[shape + 5]);
  }
  std::istringstream script(environment("KGEN_TEST_SCRIPT", ""));
  for (std::string item; script >> item;) {
    const std::string act = item.substr(item.find('=') + 1);
    if (ptx.find(item.substr(0, item.find('='))) == std::string::npos) continue;
    if (std::isdigit(act.front())) part.time_ms = std::stof(act);
    part.acts.insert(act);
  }
  return part;
}

CUresult get_name(char* name, int size, CUdevice) {
  std::snprintf(name, size, "%s", environment("KGEN_TEST_GPU", "NVIDIA H100 80GB HBM3"));
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const CUresult result = EMULATED(cuDeviceGetAttribute)(value, attribute, device);
  if (attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) {
    *value = static_cast<int>(scripted_clock().rate("l2_mb") * 1e6);
  }
  return result;
}

CUresult load_module(CUmodule* module, const void* image) {
  std::string ptx = ptx_in(static_cast<const char*>(image));
  const Part part = part_for(ptx);
  if (part.acts.contains("wrong")) {
    for (size_t at = 0; (at = ptx.find("add.f32", at)) != ptx.npos;) ptx.replace(at, 3, "sub");
  }
  const CUresult result = EMULATED(cuModuleLoadData)(module, ptx.c_str());
  module_parts[*module] = part;
  return result;
}

CUresult get_function(CUfunction* kernel, CUmodule module, const char* name) {
  const CUresult result = EMULATED(cuModuleGetFunction)(kernel, module, name);
  kernel_parts[*kernel] = module_parts[module];
  return result;
}

// As on a GPU, a launch succeeds whatever its kernel goes on to do.
CUresult launch(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                CUstream stream, void** arguments, void** extra) {
  log('L');
  Part& part = kernel_parts[kernel];
  ++part.launches;
  if (part.acts.contains("crash")) std::raise(SIGTERM);
  is_hung |= part.acts.contains("hang");
  is_ruined |= part.acts.contains("fault") || (part.acts.contains("tire") && part.launches == 50);
  const auto emulate = [&] {
    return EMULATED(cuLaunchKernel)(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                    shared_bytes, stream, arguments, extra) == CUDA_SUCCESS;
  };
  if (part.is_microbenchmark) {
    if (part.acts.contains("idle")) return CUDA_SUCCESS;
    auto& given = *static_cast<kgen::calibrate::Arguments*>(arguments[0]);
    if (part.acts.contains("shirk")) given.rounds -= given.rounds / 2;
    const std::optional<double> time_ms = scripted_clock().run(
        {part.code, part.wgmma_channels, grid_x, block_x, shared_bytes, given}, emulate);
    is_ruined |= !time_ms;
    clock_ms += time_ms.value_or(0) + (clock_ms == 0 ? kEventsMs : 0);
  } else if (is_clock_running) {
    const bool spikes = part.acts.contains("spiky") && part.launches % 5 == 0;
    const bool lags = part.acts.contains("erratic") && part.launches % 2 == 0;
    clock_ms += part.time_ms * (spikes ? 100 : 1) * (lags ? 2 : 1);
    is_ruined |= part.acts.contains("flaky") && has_flaked_out();
  } else if (!part.acts.contains("idle")) {
    is_ruined |= !emulate();
  }
  return CUDA_SUCCESS;
}

CUresult synchronize() {
  log(is_hung ? 'H' : 'S');
  while (is_hung) pause();
  return is_ruined ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult fill(CUdeviceptr address, unsigned word, size_t count, CUstream stream) {
  if (count * sizeof word != 256 << 20)
    return EMULATED(cuMemsetD32Async)(address, word, count, stream);
  log('F');
  return CUDA_SUCCESS;
}

CUresult record_event(CUevent event, CUstream stream) {
  log('R');
  is_clock_running = !is_clock_running;
  if (is_clock_running) clock_ms = 0;
  return EMULATED(cuEventRecord)(event, stream);
}

CUresult elapsed_time(float* time_ms, CUevent, CUevent) {
  log('E');
  *time_ms = clock_ms;
  return CUDA_SUCCESS;
}

// The clock and the scripts make no difference between the two kinds of launch.
CUresult launch_with_attributes(const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                                void** extra) {
  return launch(kernel, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream,
                arguments, extra);
}

void* find_function(const std::string& symbol) {
#define REPLACE(name, function) \
  if (symbol == SYMBOL(name))   \
  return reinterpret_cast<void*>(static_cast<decltype(&::name)>(function))
  REPLACE(cuDeviceGetName, get_name);
  REPLACE(cuDeviceGetAttribute, get_attribute);
  REPLACE(cuModuleLoadData, load_module);
  REPLACE(cuModuleGetFunction, get_function);
  REPLACE(cuLaunchKernel, launch);
  REPLACE(cuLaunchKernelEx, launch_with_attributes);
  REPLACE(cuCtxSynchronize, synchronize);
  REPLACE(cuMemsetD32Async, fill);
  REPLACE(cuEventRecord, record_event);
  REPLACE(cuEventElapsedTime, elapsed_time);
  return dlsym(emulator, symbol.c_str());
}

}  // namespace

// Each export is an indirect function: dlsym calls its resolver, and gives what that returns.
#define EXPORT(name)                                                         \
  extern "C" decltype(&::name) resolve_##name() {                            \
    return reinterpret_cast<decltype(&::name)>(find_function(SYMBOL(name))); \
  }                                                                          \
  extern "C" decltype(::name) name __attribute__((ifunc("resolve_" #name)));
KGEN_DRIVER_FUNCTIONS(EXPORT)
KGEN_GRAPH_FUNCTIONS(EXPORT)
