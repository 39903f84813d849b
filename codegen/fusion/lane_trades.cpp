#include "codegen/fusion/lane_trades.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "codegen/base/arithmetic.h"
#include "codegen/fusion/values.h"

namespace kgen::codegen {
namespace {

using ir::Index;
using ir::VariableSet;
using Kind = Value::Kind;

constexpr int kQuadBits = 2;

// The factor that holds a bit of the thread's number.
std::optional<int> factor_with(const Layout& layout, unsigned bit) {
  for (int id = 0; id < std::ssize(layout.factors()); ++id) {
    if (layout.thread_mask(VariableSet().set(id)) & bit) return id;
  }
  return std::nullopt;
}

// Those bits of `lanes` that a trade of these registers takes.
unsigned lowest_lanes(const Layout& layout, const std::vector<int>& registers, unsigned lanes) {
  unsigned rest = lanes;
  for (const int id : registers) {
    for (int bit = 0; bit < bits_for(layout.factors()[id].extent); ++bit) rest &= rest - 1;
  }
  return lanes & ~rest;
}

// Adds the factors in turn, as far as they are powers of two and `bits` last.
std::vector<int> fitting(const Layout& layout, llvm::ArrayRef<int> candidates, int bits) {
  std::vector<int> chosen;
  for (const int id : candidates) {
    if (!is_power_of_two_up_to(layout.factors()[id].extent, 1 << bits)) continue;
    chosen.push_back(id);
    bits -= bits_for(layout.factors()[id].extent);
  }
  return chosen;
}

// What the factors stand for after a trade.
class Substitution {
 public:
  // Where it `swaps`, the lanes' bits also stand for the registers.
  Substitution(const Layout& layout, const LaneTrade& trade, bool swaps) {
    unsigned lanes = trade.lanes;
    std::map<int, std::map<int64_t, Index>> new_bits;  // of each thread factor, by their weight
    for (const int id : trade.registers) {
      for (int64_t weight = 1; weight < layout.factors()[id].extent; weight *= 2) {
        const unsigned bit = lanes & -lanes;
        const int owner = factor_with(layout, bit).value();
        const int64_t lane_weight = bit / layout.factors()[owner].place;
        meanings_[id] += variable(layout, owner) / lane_weight % 2 * weight;
        if (swaps) new_bits[owner][lane_weight] = variable(layout, id) / weight % 2;
        lanes -= bit;
      }
    }
    for (const auto& [owner, bits] : new_bits) {  // they are its lowest
      const int64_t kept = 2 * bits.rbegin()->first;
      meanings_[owner] = variable(layout, owner) / kept * kept;
      for (const auto& [weight, bit] : bits) meanings_[owner] += bit * weight;
    }
  }

  void apply(Index& index) const {
    index = index
                .substitute([&](const Index::Atom& atom) {
                  const auto meaning = meanings_.find(atom.variable);
                  return meaning == meanings_.end() ? Index({1, atom}) : meaning->second;
                })
                .rejoined();
  }

  void apply(std::vector<Bound>& bounds) const {
    for (Bound& bound : bounds) apply(bound.index);
  }

  void apply(Access& access) const {
    apply(access.offset);
    apply(access.bounds);
  }

  void apply(VariableSet& factors) const {
    const VariableSet before = factors;
    for (const auto& [id, meaning] : meanings_) {
      if (before[id]) factors = factors.reset(id) | meaning.variables();
    }
  }

 private:
  static Index variable(const Layout& layout, int id) {
    return Index::variable(id, layout.factors()[id].extent);
  }

  std::map<int, Index> meanings_;
};

// The factors of an offset that count through neighbouring elements, from those that a thread
// holds.
struct Run {
  std::vector<int> registers;
  int64_t elements = 1;
  int64_t alignment = 0;    // of its start
  std::optional<int> next;  // the factor that goes on from its end

  Run(const Layout& layout, const Index& offset) : alignment(offset.constant()) {
    for (const auto& [coefficient, atom] : llvm::reverse(offset.terms())) {
      const bool goes_on = coefficient == elements && !atom.dividend && !next;
      if (goes_on && layout.factors()[atom.variable].level == Level::kRegister) {
        registers.push_back(atom.variable);
        elements *= atom.size;
        continue;
      }
      if (goes_on) next = atom.variable;
      alignment = std::gcd(alignment, coefficient);
    }
  }

  // Those of its factors that lie within aligned vectors of up to `widest` elements.
  size_t factors_in_vectors(const Layout& layout, int64_t widest) const {
    size_t count = 0;
    for (int64_t width = std::gcd(alignment, widest);
         count < registers.size() && width % layout.factors()[registers[count]].extent == 0;) {
      width /= layout.factors()[registers[count++]].extent;
    }
    return count;
  }
};

class Scatterer {
 public:
  Scatterer(const ir::Graph& graph, const Layout& layout, Epilogue& epilogue, int state)
      : graph_(graph),
        layout_(layout),
        epilogue_(epilogue),
        values_(epilogue.values),
        id_(state),
        users_{state} {
    for (int id = id_; id < std::ssize(values_); ++id) {
      if (llvm::any_of(values_[id].operands, [&](int operand) { return users_.contains(operand); }))
        users_.insert(id);
    }
  }

  void run() {
    Value& state = values_[id_];
    const unsigned threads = layout_.thread_mask(state.reduced), lanes = threads % kWarpLanes;
    const std::vector<int> registers = fitting(layout_, candidates(), std::popcount(lanes));
    if (registers.empty()) return;
    const LaneTrade trade = {registers, lowest_lanes(layout_, registers, lanes)};

    if (can_deal_out_users()) {
      deal_out_users(trade);
    } else if (std::popcount(trade.lanes) > 1 && std::popcount(threads) > kQuadBits) {
      state.scatter = trade;  // fewer merges than these would not pay for the way back
    }
  }

 private:
  // The outermost first, and none that a vector store needs.
  std::vector<int> candidates() const {
    VariableSet free = values_[id_].factors & layout_.at_level(Level::kRegister);

    for (const Store& store : epilogue_.stores) {
      if (!users_.contains(store.value) ||
          (values_[store.value].factors & values_[id_].reduced).any())
        continue;
      const Run run(layout_, store.access.offset);
      for (size_t i = 0; i < run.factors_in_vectors(layout_, widest_store(graph_, store)); ++i)
        free.reset(run.registers[i]);
    }
    std::vector<int> ids;
    for (int id = static_cast<int>(layout_.factors().size()); id-- > 0;) {
      if (free[id]) ids.push_back(id);
    }
    return ids;
  }

  // Not if one of them differs among the threads that merge, as a softmax's result does.
  bool can_deal_out_users() const {
    const VariableSet reduced = values_[id_].reduced;
    const auto is_tied = [&](int id) {
      const Value& user = values_[id];
      return id != id_ &&
             (user.kind == Kind::kState || user.scatter.lanes || (user.factors & reduced).any());
    };
    return llvm::none_of(users_, is_tied) &&
           llvm::none_of(epilogue_.stores, [&](const Store& store) {
             return users_.contains(store.value) &&
                    (store.access.offset.variables() & reduced).any();
           });
  }

  void deal_out_users(const LaneTrade& trade) {
    const Substitution substitution(layout_, trade, /*swaps=*/false);
    for (const int id : users_) {
      values_[id].scatter = trade;
      substitution.apply(values_[id].factors);
      if (id == id_) continue;
      substitution.apply(values_[id].access);
      substitution.apply(values_[id].mask);
    }
    for (Store& store : epilogue_.stores) {
      if (!users_.contains(store.value)) continue;
      substitution.apply(store.access);
      store.held_offset = store.access.offset;
      store.idle_threads &= ~trade.lanes;
    }
  }

  const ir::Graph& graph_;
  const Layout& layout_;
  Epilogue& epilogue_;
  std::vector<Value>& values_;
  const int id_;
  std::set<int> users_;  // the state, and all that follows from it
};

// Where lanes go on from a thread's run, but the lowest ones lie elsewhere in memory.
void exchange_if_unaligned(const ir::Graph& graph, const Layout& layout, Store& store) {
  const Run run(layout, store.access.offset);
  if (store.access.tensor.is_partials || !run.next) return;
  const Factor& next = layout.factors()[*run.next];
  if (next.level != Level::kThread || next.place >= kWarpLanes) return;

  int bits = 0;
  while (bits < kQuadBits && (1 << bits) < next.place && !(store.idle_threads >> bits & 1) &&
         factor_with(layout, 1 << bits)) {
    ++bits;
  }
  const size_t kept = run.factors_in_vectors(layout, widest_store(graph, store));
  int64_t vector = 1;
  for (size_t i = 0; i < kept; ++i) vector *= layout.factors()[run.registers[i]].extent;
  if (vector * store.access.element_bytes == kVectorBytes) return;

  const std::vector<int> registers =
      fitting(layout, llvm::ArrayRef(run.registers).drop_front(kept), bits);
  if (registers.empty()) return;
  store.exchange = {registers, lowest_lanes(layout, registers, kWarpLanes - 1)};
  store.access.vector_elements = vector;
  Substitution(layout, store.exchange, /*swaps=*/true).apply(store.access);
}

}  // namespace

void trade_with_lanes(const ir::Graph& graph, const Layout& layout, Epilogue& epilogue) {
  for (int id = 0; id < std::ssize(epilogue.values); ++id) {
    if (epilogue.values[id].kind == Kind::kState) Scatterer(graph, layout, epilogue, id).run();
  }
  for (Store& store : epilogue.stores) exchange_if_unaligned(graph, layout, store);
}

}  // namespace kgen::codegen
