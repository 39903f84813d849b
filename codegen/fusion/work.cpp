#include "codegen/fusion/work.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "codegen/base/arithmetic.h"
#include "codegen/fusion/emit.h"
#include "codegen/fusion/loop_nests.h"
#include "ir/map_ops.h"

namespace kgen::codegen {
namespace {

using hardware::kSectorBytes;
using ir::VariableSet;

constexpr int64_t kLineBytes = 128;
constexpr double kAccessSlots = 3;    // with its address and its predicate
constexpr double kUnpackSlots = 1.5;  // for each 16-bit element that is loaded
constexpr double kPackSlots = 0.5;    // or stored
constexpr double kFinishSlots = 8;    // a division or a logarithm
constexpr double kLoopSlots = 2;
constexpr double kTradeSlots = 4;     // a shuffle, and to select what it takes and gives
constexpr double kSelectSlots = 1.5;  // with its share of a comparison
constexpr double kIndexSlots = 6;     // to convert one, test it and add it to an address
constexpr double kSetupSlots = 30;    // a thread's factors, pointers and predicates

// Instructions of a state, read off device/reduce.cuh: to lift one value and to merge two states.
struct StateCost {
  double lift, merge, lift_special, merge_special;
};

StateCost cost_of(ir::State state) {
  if (state == ir::State::kMoments) return {4, 11, 0, 1};
  if (state == ir::State::kSumExp) return {5, 11, 1, 2};
  return {1, 1, 0, 0};
}

bool has_costly_finish(const ir::Node& reduction) {
  const ir::Reducer reducer = reduction.as<ir::Reduce>()->reducer;
  return reducer == ir::Reducer::kVariance || reducer == ir::Reducer::kLogSumExp;
}

// A multiply-add for each term, and a few more to divide by a constant.
double index_slots(const ir::Index& index) {
  double slots = 0;
  for (const auto& [coefficient, atom] : index.terms()) {
    slots += atom.dividend ? 3 + index_slots(*atom.dividend) : 1;
  }
  return slots;
}

// The aligned pieces of `unit` elements that the offsets fall in, on average over the warps, whose
// offsets differ by multiples of `step`.
double count_distinct(std::vector<int64_t> offsets, int64_t unit, int64_t step) {
  std::sort(offsets.begin(), offsets.end());
  double pieces = 0, shifts = 0;
  for (int64_t shift = 0; shift < unit; shift += std::gcd(step, unit), ++shifts, ++pieces) {
    for (size_t i = 1; i < offsets.size(); ++i) {
      pieces += (offsets[i] + shift) / unit != (offsets[i - 1] + shift) / unit;
    }
  }
  return pieces / shifts;
}

// One register of an access.
struct Element {
  std::vector<int64_t> offsets;  // by lane
  std::vector<std::string> edges;
};

// Adds up one warp's work.
class Counter {
 public:
  Counter(const ir::Graph& graph, const Layout& layout, const Epilogue& epilogue)
      : graph_(graph), layout_(layout), values_(epilogue.values) {}

  double issue_slots = kSetupSlots;
  double special_slots = 0;
  double wavefronts = 0;
  double l2_bytes = 0;

  // A nest that runs `times` times. What is `in_scope` has been computed, and costs no more.
  void count(const LoopNest& nest, double times, std::set<int>& in_scope) {
    for (const LoopNest& inner : nest.before.front()) count(inner, times, in_scope);
    std::set<int> in_loops = in_scope;
    std::set<int>& scope = nest.loops.empty() ? in_scope : in_loops;
    double steps = times;
    for (size_t depth = 1; depth <= nest.loops.size(); ++depth) {
      steps *= static_cast<double>(layout_.factors()[nest.loops[depth - 1]].extent);
      issue_slots += steps * kLoopSlots;
      for (const LoopNest& inner : nest.before[depth]) count(inner, steps, scope);
    }
    for (const int id : nest.states) {
      const Value& state = values_[id];
      if (state.operands.empty()) count_access(state.access, steps);
      for (const int operand : state.operands) count_value(operand, steps, scope);
      count_state(state, times, steps);
    }
    if (nest.store) {
      count_value(nest.store->value, steps, scope);
      count_access(nest.store->access, steps, /*is_store=*/true);
      const double shuffles = steps * registers(nest.store->held_offset.variables()) / 2 *
                              std::popcount(nest.store->exchange.lanes);
      issue_slots += shuffles * kTradeSlots;
      wavefronts += shuffles;
    }
  }

  void count_value(int id, double times, std::set<int>& in_scope) {
    const Value& value = values_[id];
    if (value.kind == Value::Kind::kState || !in_scope.insert(id).second) return;
    for (const int operand : value.operands) {
      count_value(operand, times, in_scope);
      const bool is_picked = (values_[operand].factors & value.scatter.register_set()).any();
      if (is_picked) issue_slots += times * registers(values_[operand].factors);
    }
    if (value.kind == Value::Kind::kLoad) count_access(value.access, times);
    if (value.kind == Value::Kind::kFinish && has_costly_finish(graph_[value.node])) {
      issue_slots += times * registers(value.factors) * kFinishSlots;
      special_slots += times * registers(value.factors);
    }
    if (value.kind == Value::Kind::kSelect || value.kind == Value::Kind::kPosition) {
      issue_slots += times * registers(value.factors) * kSelectSlots;
    }
    for (const int index : value.kind == Value::Kind::kLoad ? value.operands : std::vector<int>()) {
      issue_slots +=
          times * (registers(values_[index].factors) * kIndexSlots + registers(value.factors));
    }
    if (value.kind == Value::Kind::kRounded) {
      issue_slots += times * registers(value.factors) * (kPackSlots + kUnpackSlots);
    }
    if (value.kind == Value::Kind::kMap) {
      const ir::MapOp& op = *graph_[value.node].as<ir::Map>()->op;
      issue_slots += times * registers(value.factors) * op.issue_slots;
      special_slots += times * registers(value.factors) * op.special_slots;
    }
  }

 private:
  // An instruction costs a wavefront for each line that it touches. L1 keeps what has been loaded,
  // but passes every store on.
  void count_access(const Access& access, double steps, bool is_store = false) {
    issue_slots += steps * index_slots(access.offset);
    const int fields =
        access.tensor.is_partials ? field_count(ir::state_of(graph_, access.tensor.node).state) : 1;
    const int64_t widest =
        std::gcd(layout_.at(access.offset, layout_.origin()).step(), access.vector_elements);

    const int64_t line = kLineBytes / access.element_bytes;
    const int64_t sector = kSectorBytes / access.element_bytes;
    const int64_t step = step_between_warps(access.offset);
    const std::map<int64_t, Element> elements = trace(access);
    std::vector<int64_t> loaded;
    for (const auto& [first_lane, element] : elements) {
      const std::vector<int64_t>& offsets = element.offsets;
      // A store is a vector only where the thread holds all of an aligned one, within one edge.
      int64_t width = widest;
      const auto holds_vector = [&, start = first_lane] {
        const int64_t aligned = round_down(start, width);
        const auto first = elements.find(aligned), last = elements.find(aligned + width - 1);
        return first != elements.end() && last != elements.end() &&
               first->second.edges == last->second.edges;
      };
      while (is_store && !holds_vector()) width /= 2;
      const double instructions = steps * fields / static_cast<double>(width);
      issue_slots += instructions * kAccessSlots;
      if (access.element_bytes < kFloatBytes)
        issue_slots += steps * (is_store ? kPackSlots : kUnpackSlots);
      wavefronts += instructions * count_distinct(offsets, line, step);
      if (is_store) l2_bytes += instructions * count_distinct(offsets, sector, step) * kSectorBytes;
      loaded.insert(loaded.end(), offsets.begin(), offsets.end());
    }
    if (!is_store) l2_bytes += steps * count_distinct(loaded, sector, step) * kSectorBytes;
  }

  int64_t step_between_warps(const ir::Index& offset) const {
    const auto beyond_a_warp = [&](const ir::Index::Atom& atom) {
      const Factor& factor = layout_.factors()[atom.variable];
      if (factor.level == Level::kRegister) return ir::Index();
      const bool has_lanes = factor.level == Level::kThread && factor.place < kWarpLanes;
      const int64_t lanes = has_lanes ? std::min(factor.extent, kWarpLanes / factor.place) : 1;
      return ir::Index::variable(atom.variable, factor.extent / lanes) * lanes;
    };
    return offset.substitute(beyond_a_warp).step();
  }

  // The lanes' offsets for each register, by the first lane's: in the first warp of a block past
  // the first, at one step of its loops.
  std::map<int64_t, Element> trace(const Access& access) const {
    std::map<int64_t, Element> elements;
    layout_.for_each_register(access.offset.variables(), layout_.origin(), [&](Coordinates at) {
      std::vector<int64_t> offsets;
      for (int lane = 0; lane < kWarpLanes; ++lane) {
        for (size_t id = 0; id < at.size(); ++id) {
          const Factor& factor = layout_.factors()[id];
          if (factor.level == Level::kThread) at[id] = lane / factor.place % factor.extent;
          if (factor.level == Level::kBlock) at[id] = 1;
        }
        offsets.push_back(access.offset.evaluate(at));
      }
      elements[offsets.front()] = {offsets, comparisons(layout_, access.bounds, at)};
    });
    return elements;
  }

  double registers(VariableSet factors) const {
    return static_cast<double>(layout_.count(factors & layout_.at_level(Level::kRegister)));
  }

  // A state that is finished `times` times, over `steps` steps of its loops in all.
  void count_state(const Value& value, double times, double steps) {
    const ir::State state = ir::state_of(graph_, value.node).state;
    const StateCost cost = cost_of(state);
    const unsigned threads = layout_.thread_mask(value.reduced) & ~value.scatter.lanes;
    const double instances = registers(value.lifted_factors());
    const double lifts = steps * instances * registers(value.reduced);
    const double results = times * instances / (1 << std::popcount(value.scatter.lanes));
    const double given_away = times * instances - results;
    const double gathered = value.scatter.lanes && !value.stays_scattered() ? times * instances : 0;
    const int lane_steps = std::popcount(threads % kWarpLanes);
    const int warp_steps =
        threads < kWarpLanes ? 0 : 1 + (1 << std::popcount(threads / kWarpLanes));
    // Across lanes, a sum of exponentials is two plain merges around half of its own.
    const bool is_two_phase = state == ir::State::kSumExp && lane_steps > 0;
    const double exchanges = results * (lane_steps + warp_steps) * field_count(state);
    const double merges = results * ((is_two_phase ? 0.5 : lane_steps) + warp_steps) + given_away +
                          (steps > times ? steps * instances : 0);
    issue_slots += lifts * cost.lift + merges * cost.merge + exchanges * (is_two_phase ? 2 : 1);
    special_slots += lifts * cost.lift_special + merges * cost.merge_special;
    issue_slots += (given_away * kTradeSlots + gathered) * field_count(state);
    wavefronts += exchanges + (given_away + gathered) * field_count(state);
  }

  const ir::Graph& graph_;
  const Layout& layout_;
  const std::vector<Value>& values_;
};

int64_t partials_bytes(const ir::Graph& graph, ir::NodeId owner, int64_t slots) {
  return sample_partials_bytes(graph, owner, slots) * (graph[owner].batch_axis ? graph.batch : 1);
}

}  // namespace

hardware::Work update_work(const ir::Graph& graph, const Layout& layout, const Epilogue& update) {
  Counter warp(graph, layout, update);
  std::set<int> in_scope;
  warp.count_value(static_cast<int>(update.values.size()) - 1, 1, in_scope);
  return {.wavefronts = warp.wavefronts,
          .special_results = warp.special_slots * kWarpLanes,
          .issue_slots = warp.issue_slots - kSetupSlots,
          .l2_bytes = warp.l2_bytes};
}

hardware::Work epilogue_work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                             const Epilogue& epilogue) {
  Counter warp(graph, layout, epilogue);
  std::set<int> in_scope;
  for (const LoopNest& nest : order_loop_nests(layout, epilogue)) warp.count(nest, 1, in_scope);

  int64_t dram_bytes = ir::loaded_bytes(graph, kernel) + ir::stored_bytes(graph, kernel);
  if (kernel.packs_at_launch) {  // a tensor times itself is read as it lies, and as packed
    const auto& operands = graph[kernel.root()].operands;
    if (ir::storage_of(graph, operands[0]) == ir::storage_of(graph, operands[1]))
      dram_bytes += ir::bytes_of(graph[operands[1]]);
  }
  for (const Value& value : epilogue.values) {
    if (value.access.tensor.is_partials) {
      dram_bytes += partials_bytes(graph, value.node, layout.axis(Layout::kSlot).extent);
    }
  }
  for (const auto& [owner, slots] : slot_counts(graph, kernel, layout)) {
    dram_bytes += partials_bytes(graph, owner, slots);
  }

  const auto warps = static_cast<double>(layout.warp_count());
  return {.wavefronts = warps * warp.wavefronts,
          .special_results = warps * warp.special_slots * kWarpLanes,
          .issue_slots = warps * warp.issue_slots,
          .l2_bytes = warps * warp.l2_bytes,
          .dram_bytes = static_cast<double>(dram_bytes),
          .pieces = layout.block_count()};
}

}  // namespace kgen::codegen
