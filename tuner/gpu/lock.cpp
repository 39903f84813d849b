#include "tuner/gpu/lock.h"

#include <cstdlib>
#include <filesystem>

#include "support/hash.h"

namespace kgen::tuner {

std::optional<FileLock> lock_gpu(const runtime::DeviceProperties& gpu,
                                 const std::function<void()>& on_wait) {
  // Neither $TMPDIR nor the ordinal would do: schedulers give each job its own.
  const char* chosen = std::getenv("KGEN_LOCK_DIR");
  const std::filesystem::path folder = chosen && *chosen ? chosen : "/tmp";
  return lock_if_possible(folder / kgen::format("kgen-gpu-{}.lock", fingerprint(gpu.uuid)),
                          on_wait);
}

}  // namespace kgen::tuner
