#include "codegen/nvrtc/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "support/error.h"

namespace kgen::codegen::nvrtc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "libnvrtc.so.13";

const char* environment(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

// A toolkit keeps its libraries in lib64, and NVIDIA's wheels keep theirs in lib.
void add_places_under(const fs::path& root, std::vector<fs::path>& places) {
  for (const char* folder : {"lib64", "lib"}) {
    const fs::path place = root / folder / kFileName;
    if (std::find(places.begin(), places.end(), place) == places.end()) places.push_back(place);
  }
}

std::vector<fs::path> places_to_try() {
  std::vector<fs::path> places;
  if (const char* chosen = environment("KGEN_NVRTC")) {
    std::error_code unreadable;
    if (!fs::is_directory(chosen, unreadable)) return {fs::absolute(chosen)};
    places.push_back(fs::path(chosen) / kFileName);
    add_places_under(chosen, places);
    return places;
  }
  add_places_under(KGEN_CUDA_ROOT, places);
  if (const char* home = environment("CUDA_HOME")) add_places_under(home, places);
  add_places_under("/usr/local/cuda", places);
  places.emplace_back(kFileName);
  return places;
}

// NVRTC opens its builtins by their bare name. Outside the loader's search path that works only
// if a library of that name is already loaded.
void open_builtins(const Library& library) {
  const std::string name = kgen::format("libnvrtc-builtins.so.{}", library.version());
  const fs::path beside = fs::path(library.path).parent_path() / name;
  if (dlopen(beside.c_str(), RTLD_LAZY) || dlopen(name.c_str(), RTLD_LAZY)) return;
  throw MachineError(
      kgen::format("NVRTC at {} needs {} in the same folder; install NVRTC again, with both files",
                   library.path, name));
}

void* find_function(void* handle, const char* name, const fs::path& place) {
  if (void* function = dlsym(handle, name)) return function;
  throw MachineError(kgen::format("{} is not NVRTC: it has no {}. Point KGEN_NVRTC at {}",
                                  place.string(), name, kFileName));
}

Library load(void* handle, const fs::path& place) {
  Library library;
#define KGEN_FIND(function) \
  library.function =        \
      reinterpret_cast<decltype(&::function)>(find_function(handle, #function, place));
  KGEN_NVRTC_FUNCTIONS(KGEN_FIND)
#undef KGEN_FIND
  Dl_info info;
  const bool is_located = dladdr(reinterpret_cast<void*>(library.nvrtcVersion), &info) != 0;
  library.path = is_located ? info.dli_fname : place.string();
  library.nvrtcVersion(&library.major, &library.minor);
  open_builtins(library);
  return library;
}

Library open() {
  std::string failures;
  for (const fs::path& place : places_to_try()) {
    if (void* handle = dlopen(place.c_str(), RTLD_LAZY)) return load(handle, place);
    failures += kgen::format("\n  {}", dlerror());
  }
  const char* fix =
      environment("KGEN_NVRTC")
          ? "KGEN_NVRTC is set, so no other place was tried: correct it or unset it."
          : "Run ./kgen from the checkout, which installs it; or install the CUDA 13 toolkit or "
            "the Python package nvidia-cuda-nvrtc, and set KGEN_NVRTC to its libnvrtc.so.13.";
  throw MachineError(kgen::format("NVRTC, the CUDA compiler, was not found:{}\n{}", failures, fix));
}

}  // namespace

std::string Library::version() const { return kgen::format("{}.{}", major, minor); }

const Library& library() {
  static const Library opened = open();
  return opened;
}

}  // namespace kgen::codegen::nvrtc
