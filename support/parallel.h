// Work shared among the machine's cores.
#pragma once

#include <cstdint>
#include <functional>

namespace kgen {

// The cores that this process may run on.
int core_count();

// Calls `body` once for each index below `count`, in no fixed order. After a call throws, no more
// are started, and the exception is thrown again here.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace kgen
