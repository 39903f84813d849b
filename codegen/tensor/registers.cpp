#include "codegen/tensor/registers.h"
#include "codegen/fusion/values.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <vector>

namespace kgen::codegen {
namespace {

// The ring's cursors, pointers and a map's temporaries. With loads in order, ptxas takes 13 for a
// batch norm, a residual and a ReLU.
constexpr int64_t kWorkingRegisters = 24;
// Each further store has pointers of its own, and ptxas starts on its values during the one before.
constexpr int64_t kFurtherStoreRegisters = 32;

// For loads in flight. The most is 32 KB a warpgroup, and an H100's SM needs about 16 KB to cover
// DRAM's latency.
constexpr int64_t kLeastLookahead = 16;
constexpr int64_t kMostLookahead = 64;

std::vector<int> loads_of_states(const Epilogue& epilogue) {
  std::vector<int> lifted;
  for (const Value& value : epilogue.values) {
    if (value.kind == Value::Kind::kState) llvm::append_range(lifted, value.operands);
  }
  return loads_behind(epilogue.values, lifted);
}

// Those that the states have loaded are in registers already, or have been used up.
std::vector<int> loads_of_stores(const Epilogue& epilogue) {
  std::vector<int> stored;
  for (const Store& store : epilogue.stores) stored.push_back(store.value);
  std::vector<int> loads = loads_behind(epilogue.values, stored);
  const std::vector<int> earlier = loads_of_states(epilogue);
  std::erase_if(loads, [&](int id) { return llvm::is_contained(earlier, id); });
  return loads;
}

}  // namespace

int64_t least_registers(const Epilogue& epilogue) {
  return kWorkingRegisters + epilogue.state_registers + kLeastLookahead;
}

std::optional<int64_t> lookahead_registers(const Layout& layout, const Epilogue& epilogue,
                                           int64_t spare) {
  const int64_t room = spare - kWorkingRegisters - epilogue.state_registers -
                       kFurtherStoreRegisters * (std::ssize(epilogue.stores) - 1);
  if (count_instances(layout, epilogue.values, loads_of_stores(epilogue)) <= room)
    return std::nullopt;
  return std::clamp(room, kLeastLookahead, kMostLookahead);
}

}  // namespace kgen::codegen
