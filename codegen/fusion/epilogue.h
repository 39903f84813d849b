// A kernel's fused nodes on a layout: views are gone, and every value, load and store is in terms
// of the layout's factors.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/fusion/layout.h"

namespace kgen::codegen {

// A stored node, in its own type and under its strides; or the partials of the state that a node
// owns, as dense floats: [sample][slot][element][field].
struct Tensor {
  ir::NodeId node = 0;
  bool is_partials = false;
  const ir::Kernel* packed_for = nullptr;  // it is the node's filter, as a launch packs it for this

  std::string name() const;
  auto operator<=>(const Tensor&) const = default;
};

struct Access {
  // An axis of a table, along which a loaded or computed index moves the access.
  struct IndexedAxis {
    int64_t size, stride;
  };

  Tensor tensor;
  ir::Index offset;  // in elements
  std::vector<Bound> bounds;
  int64_t element_bytes = 0;
  int64_t vector_elements = 1;  // neighbours that a thread holds, wherever they are aligned
  std::vector<IndexedAxis> indexed_axes;  // one for each operand of the load
};

// Register factors that trade places with bits of a lane's number. Both are read as the digits of
// one number, the lowest first. See lane_trades.h.
struct LaneTrade {
  std::vector<int> registers;
  unsigned lanes = 0;

  ir::VariableSet register_set() const;
};

struct Value {
  enum class Kind {
    kAccumulator,  // given by the source, in `acc`
    kConstant,
    kPosition,  // its access's offset, as a number
    kLoad,
    kSelect,  // its first operand within its mask, and else its second or zero
    kMap,
    kRounded,  // its operand, as its node is stored
    kState,    // a reduction's state, lifted from its operand or merged from partials
    kFinish,   // a reduction's result, from a state
  };

  Kind kind = Kind::kConstant;
  ir::NodeId node = 0;
  std::vector<int> operands;
  ir::VariableSet factors;  // that it depends on

  Access access;            // what a load reads, or a state without an operand
  ir::VariableSet reduced;  // the factors that a state merges
  std::vector<Bound> mask;  // the elements that a state takes, or a selection

  // Of a state: each of these lanes merges only some instances, and may get the others back. If it
  // does not, the state's users have the same trade, and its registers are gone from their
  // `factors`.
  LaneTrade scatter;

  bool stays_scattered() const { return scatter.lanes && !factors[scatter.registers.front()]; }
  // As they are before the scatter.
  ir::VariableSet lifted_factors() const { return factors | scatter.register_set(); }
};

struct Store {
  int value = 0;
  Access access;
  unsigned idle_threads = 0;  // threads with any of these bits hold copies, and do not write

  // The lanes exchange values before they store, and `access` says where those then lie.
  LaneTrade exchange;
  ir::Index held_offset;  // where they lay before
};

struct Epilogue {
  std::vector<Value> values;  // operands first
  std::vector<Store> stores;
  int64_t state_registers = 0;  // of the largest state
  int64_t scratch_bytes = 0;    // of shared memory, for merges across warps
  // If set, the loads that stores need run this many registers ahead of them, and no further.
  std::optional<int64_t> lookahead_registers;
};

// How many partials each result of a cut reduction has, by the owner of its state.
using SlotCounts = std::map<ir::NodeId, int64_t>;

// Why the layout cannot serve the kernel's reductions.
std::optional<std::string> why_unfit(const ir::Graph& graph, const ir::Kernel& kernel,
                                     const Layout& layout);

Epilogue make_epilogue(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout);

// For maps that change accumulators where they are. They hold the elements of `held`, from which
// the kernel's root follows. That is the last value, and is zero outside `mask`. Nothing is stored.
Epilogue make_update(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                     ir::NodeId held, std::vector<Bound> mask = {});

struct Update {
  Layout layout;
  Epilogue update;
};

// A kernel of maps with a dim for each axis of the root, for such an update.
ir::Kernel maps_kernel(const ir::Graph& graph, ir::NodeId root, std::vector<ir::NodeId> loads);

SlotCounts slot_counts(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout);
int field_count(ir::State state);

// Of one sample, or of all if the owner does not scale with the batch.
int64_t sample_partials_bytes(const ir::Graph& graph, ir::NodeId owner, int64_t slots);

}  // namespace kgen::codegen
