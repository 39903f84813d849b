// One timing on a GPU at a time, among all the users and caches of a machine.
#pragma once

#include <functional>
#include <optional>

#include "runtime/driver.h"
#include "support/files.h"

namespace kgen::tuner {

// The lock is a file in $KGEN_LOCK_DIR, or else /tmp. Gives nothing where none can be made.
std::optional<FileLock> lock_gpu(const runtime::DeviceProperties& gpu,
                                 const std::function<void()>& on_wait);

}  // namespace kgen::tuner
