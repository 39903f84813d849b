// Work shared among the machine's cores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace kgen {

// The cores that this process may run on.
int core_count();

// Calls `body` once for each index below `count`, in no fixed order. After a call throws, no more
// are started, and the exception is thrown again here.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

// The same for the chunks of [0, count), as `body(begin, end)`. A chunk is worth a thread.
inline constexpr int64_t kChunkElements = 1 << 18;
inline void parallel_chunks(int64_t count, const std::function<void(int64_t, int64_t)>& body,
                            int64_t size = kChunkElements) {
  parallel_for((count + size - 1) / size,
               [&](int64_t i) { body(i * size, std::min((i + 1) * size, count)); });
}

}  // namespace kgen
