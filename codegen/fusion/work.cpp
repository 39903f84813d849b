#include "codegen/fusion/work.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/arithmetic.h"
#include "ir/map_ops.h"

namespace kgen::codegen {
namespace {

using ir::VariableSet;

constexpr double kSpecialCyclesPerWarp = 2;  // 16 results a cycle
constexpr int64_t kLineFloats = 32;
constexpr int64_t kSectorFloats = kSectorBytes / kFloatBytes;
constexpr double kAccessSlots = 3;  // with its address and its predicate
constexpr double kSetupSlots = 30;  // a thread's factors, pointers and predicates

// Instructions of a state, read off device/reduce.cuh: to lift one value and to merge two states.
struct StateCost {
  double lift, merge, lift_special, merge_special;
};

StateCost cost_of(ir::State state) {
  if (state == ir::State::kMoments) return {4, 11, 0, 1};
  if (state == ir::State::kSumExp) return {5, 11, 1, 2};
  return {1, 1, 0, 0};
}

// The aligned pieces of `unit` floats that the offsets fall in.
double count_distinct(std::vector<int64_t> offsets, int64_t unit) {
  for (int64_t& offset : offsets) offset /= unit;
  std::sort(offsets.begin(), offsets.end());
  return static_cast<double>(std::unique(offsets.begin(), offsets.end()) - offsets.begin());
}

// Adds up one warp's work.
class Counter {
 public:
  Counter(const ir::Graph& graph, const Layout& layout) : graph_(graph), layout_(layout) {}

  double issue_slots = kSetupSlots;
  double special_slots = 0;
  double wavefronts = 0;
  double l2_bytes = 0;

  void count(const Value& value) {
    const double instances = per_thread(value.factors);
    if (value.kind == Value::Kind::kMap) {
      const ir::MapOp& op = *graph_[value.node].as<ir::Map>()->op;
      issue_slots += instances * op.issue_slots;
      special_slots += instances * op.special_slots;
    } else if (value.kind == Value::Kind::kLoad) {
      count(value.access);
    } else if (value.kind == Value::Kind::kState) {
      if (value.operands.empty()) count(value.access);
      count_state(value, instances);
    }
  }

  // Follows the addresses of the first warp of a block past the first, for one step of its loops.
  // An instruction costs a wavefront for each line that it touches. L1 keeps what has been loaded,
  // but passes every store on.
  void count(const Access& access, bool is_store = false) {
    const int fields =
        access.tensor.is_partials ? field_count(ir::state_of(graph_, access.tensor.node).state) : 1;
    const auto vector = static_cast<double>(
        std::gcd(layout_.at(access.offset, layout_.origin()).step(), access.vector_floats));
    const double each =
        fields / vector * per_thread(access.offset.variables() & layout_.at_level(Level::kLoop));
    std::vector<int64_t> loaded;
    layout_.for_each_register(access.offset.variables(), layout_.origin(), [&](Coordinates at) {
      std::vector<int64_t> offsets;
      for (int lane = 0; lane < kWarpLanes; ++lane) {
        for (size_t id = 0; id < at.size(); ++id) {
          const Factor& factor = layout_.factors()[id];
          if (factor.level == Level::kThread) at[id] = lane / factor.weight % factor.extent;
          if (factor.level == Level::kBlock) at[id] = 1;
        }
        offsets.push_back(access.offset.evaluate(at));
      }
      issue_slots += each * kAccessSlots;
      wavefronts += each * count_distinct(offsets, kLineFloats);
      if (is_store) l2_bytes += each * count_distinct(offsets, kSectorFloats) * kSectorBytes;
      loaded.insert(loaded.end(), offsets.begin(), offsets.end());
    });
    if (!is_store)
      l2_bytes += each * vector / fields * count_distinct(loaded, kSectorFloats) * kSectorBytes;
  }

 private:
  double per_thread(VariableSet factors) const {
    return static_cast<double>(layout_.count(
        factors & (layout_.at_level(Level::kRegister) | layout_.at_level(Level::kLoop))));
  }

  void count_state(const Value& value, double instances) {
    const ir::State state = ir::state_of(graph_, value.node).state;
    const StateCost cost = cost_of(state);
    const unsigned threads = layout_.thread_mask(value.reduced);
    const double lifts = instances * per_thread(value.reduced);
    const double exchanges =
        instances * (std::popcount(threads % kWarpLanes) +
                     (threads < kWarpLanes ? 0 : 1 + (1 << std::popcount(threads / kWarpLanes))));
    const double merges =
        exchanges + instances * (per_thread(value.reduced & layout_.at_level(Level::kLoop)) - 1);
    issue_slots += lifts * cost.lift + merges * cost.merge + exchanges * field_count(state);
    special_slots += lifts * cost.lift_special + merges * cost.merge_special;
    wavefronts += exchanges * field_count(state);
  }

  const ir::Graph& graph_;
  const Layout& layout_;
};

int64_t partials_bytes(const ir::Graph& graph, ir::NodeId owner, int64_t slots) {
  return ir::element_count(graph[owner].shape) * slots *
         field_count(ir::state_of(graph, owner).state) * kFloatBytes;
}

}  // namespace

Work epilogue_work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                   const Epilogue& epilogue) {
  Counter warp(graph, layout);
  int64_t dram_bytes = ir::loaded_bytes(graph, kernel) + ir::stored_bytes(graph, kernel);
  for (const Value& value : epilogue.values) {
    warp.count(value);
    if (value.access.tensor.is_partials) {
      dram_bytes += partials_bytes(graph, value.node, layout.run(Layout::kSlot).extent);
    }
  }
  for (const Store& store : epilogue.stores) warp.count(store.access, /*is_store=*/true);
  for (const auto& [owner, slots] : slot_counts(graph, kernel, layout)) {
    dram_bytes += partials_bytes(graph, owner, slots);
  }

  const auto warps = static_cast<double>(layout.block_count() * (layout.threads / kWarpLanes));
  return {.shared_cycles = warps * warp.wavefronts,
          .special_cycles = warps * warp.special_slots * kSpecialCyclesPerWarp,
          .issue_cycles = warps * warp.issue_slots / kIssuesPerCycle,
          .l2_bytes = warps * warp.l2_bytes,
          .dram_bytes = static_cast<double>(dram_bytes),
          .pieces = layout.block_count()};
}

}  // namespace kgen::codegen
