#include "codegen/fusion/emit.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "codegen/base/arithmetic.h"
#include "codegen/fusion/loop_nests.h"
#include "codegen/fusion/store_order.h"
#include "codegen/fusion/values.h"
#include "ir/map_ops.h"

namespace kgen::codegen {
namespace {

using ir::Index;
using ir::VariableSet;
using Kind = Value::Kind;

// Longer expressions get a name, which keeps lines readable and nesting shallow.
constexpr size_t kMaxInlineChars = 90;

// Unrolling puts more loads in flight. A long body has enough to do without, and is slow to
// compile.
constexpr int64_t kMaxUnrolledSteps = 4;
constexpr int64_t kMaxUnrolledSize = 400;

class Emitter {
 public:
  Emitter(Code& code, const ir::Graph& graph, const Layout& layout, const Epilogue& epilogue,
          bool fast_math)
      : code_(code),
        graph_(graph),
        layout_(layout),
        values_(epilogue.values),
        lookahead_registers_(epilogue.lookahead_registers),
        fast_math_(fast_math),
        registers_(layout.at_level(Level::kRegister)),
        is_shared_(values_.size()),
        scopes_(1) {
    std::vector<bool> is_used(values_.size());
    const auto use = [&](int id, VariableSet user_factors) {
      if (is_used[id] || (user_factors & registers_ & ~values_[id].factors).any()) {
        is_shared_[id] = true;
      }
      is_used[id] = true;
    };
    for (const Value& value : values_) {
      for (const int operand : value.operands)
        use(operand, value.kind == Kind::kState ? value.lifted_factors() : value.factors);
    }
    for (const Store& store : epilogue.stores) use(store.value, {});
  }

  void emit(const LoopNest& nest, const Destinations& destinations) {
    for (const LoopNest& inner : nest.before.front()) emit(inner, destinations);
    for (const int id : nest.states) declare_state(id, !nest.loops.empty());
    for (size_t depth = 1; depth <= nest.loops.size(); ++depth) {
      const Factor& loop = layout_.factors()[nest.loops[depth - 1]];
      const bool is_innermost =
          depth == nest.loops.size() && llvm::all_of(nest.before[depth], [](const LoopNest& inner) {
            return inner.loops.empty();
          });
      code_.line("#pragma unroll {}", is_innermost ? unrolled_steps(nest) : 1);
      code_.open(kgen::format("for (unsigned {0} = 0; {0} < {1}; ++{0})", loop.name, loop.extent));
      scopes_.emplace_back();
      for (const LoopNest& inner : nest.before[depth]) emit(inner, destinations);
    }

    for (const int id : nest.states) update_state(id, !nest.loops.empty());
    if (nest.store) {
      for (const std::string& to : destinations(nest.store->access.tensor))
        store_registers(*nest.store, to);
    }

    for (size_t depth = 0; depth < nest.loops.size(); ++depth) {
      scopes_.pop_back();
      code_.close();
    }
    for (const int id : nest.states) merge_threads(id);
  }

  void update_accumulators() {
    const Value all{.factors = registers_};
    layout_.for_each_register(registers_, layout_.origin(), [&](const Coordinates& at) {
      const std::string value = evaluate(static_cast<int>(values_.size()) - 1, at);
      code_.line("acc[{}] = {};", register_number(all, at), value);
    });
  }

 private:
  int64_t unrolled_steps(const LoopNest& nest) const {
    std::vector<int> pending;
    if (nest.store) pending.push_back(nest.store->value);
    int64_t size = 1;
    for (const int id : nest.states) {
      size += code_size(graph_, layout_, values_[id]);
      llvm::append_range(pending, values_[id].operands);
    }
    for (std::set<int> seen; !pending.empty();) {
      const int id = pending.back();
      pending.pop_back();
      if (values_[id].kind == Kind::kState || !seen.insert(id).second) continue;
      size += code_size(graph_, layout_, values_[id]);
      llvm::append_range(pending, values_[id].operands);
    }
    return std::clamp<int64_t>(std::bit_floor<uint64_t>(kMaxUnrolledSize / size), 1,
                               kMaxUnrolledSteps);
  }

  // ---- Names and scopes ----

  const std::string* find(const std::string& key) const {
    for (const auto& scope : scopes_) {
      if (const auto known = scope.find(key); known != scope.end()) return &known->second;
    }
    return nullptr;
  }

  // Names an expression, once in its scope.
  std::string let(std::string_view type, std::string_view prefix, const std::string& expression) {
    if (const std::string* name = find(expression)) return *name;
    const std::string name = kgen::format("{}{}", prefix, next_name_++);
    code_.line("const {} {} = {};", type, name, expression);
    return scopes_.back()[expression] = name;
  }

  // ---- Reductions ----

  static std::string state_name(int id) { return kgen::format("state{}", id); }

  std::string state_type(ir::NodeId reduction) const {
    switch (ir::state_of(graph_, reduction).state) {
      case ir::State::kSum: return "Sum";
      case ir::State::kMax: return "Max";
      case ir::State::kMin: return "Min";
      case ir::State::kMoments: return "Moments";
      case ir::State::kSumExp: return kgen::format("SumExp<{}>", fast_math_);
    }
    KGEN_BUG("unknown state");
  }

  std::string finish(ir::NodeId id, const std::string& state) const {
    const ir::Node& node = graph_[id];
    switch (node.as<ir::Reduce>()->reducer) {
      case ir::Reducer::kVariance: return state + ".variance()";
      case ir::Reducer::kSumExp: return state + ".sum_exp()";
      case ir::Reducer::kLogSumExp: return state + ".log_sum_exp()";
      case ir::Reducer::kMean: break;
      default: return state + ".value()";
    }
    if (ir::state_of(graph_, id).state == ir::State::kMoments) return state + ".mean()";
    const int64_t count =
        ir::element_count(graph_[node.operands[0]].shape) / ir::element_count(node.shape);
    return kgen::format("{}.value() * {}", state, float_literal(1 / static_cast<double>(count)));
  }

  // The factors that a scatter takes are the lowest digits.
  std::string lifted_state(int id, const Coordinates& at) const {
    const Value& state = values_[id];
    const Value kept{.factors = state.factors & ~state.scatter.register_set()};
    return kgen::format("{}[{}]", state_name(id),
                        (instance_of(layout_, kept, at) << std::popcount(state.scatter.lanes)) +
                            number_of(layout_, state.scatter.registers, at));
  }

  std::string merged_state(int id, const Coordinates& at) const {
    if (!values_[id].stays_scattered()) return lifted_state(id, at);
    return kgen::format("{}_share[{}]", state_name(id), instance_of(layout_, values_[id], at));
  }

  void declare_state(int id, bool has_loops) {
    const Value& state = values_[id];
    code_.line("{} {}[{}];", state_type(state.node), state_name(id),
               layout_.count(state.lifted_factors() & registers_));
    if (has_loops) code_.line("clear({});", state_name(id));
  }

  void update_state(int id, bool has_loops) {
    const Value& state = values_[id];
    const std::string type = state_type(state.node);
    layout_.for_each_register(state.lifted_factors(), layout_.origin(), [&](const Coordinates& at) {
      const std::string lifted =
          state.operands.empty()
              ? kgen::format("load_partial<{}>({}, {})", type, address(state.access, at),
                             predicate(state.access.bounds, at))
              : lift(state, type, at);
      const std::string slot = lifted_state(id, at);
      code_.line("{} = {};", slot,
                 has_loops ? kgen::format("merge({}, {})", slot, lifted) : lifted);
    });
  }

  void merge_threads(int id) {
    const Value& state = values_[id];
    const unsigned scattered = state.scatter.lanes;
    const unsigned threads = layout_.thread_mask(state.reduced) & ~scattered;
    const unsigned lanes = threads % kWarpLanes;
    const std::string all = state_name(id), own = scattered ? all + "_share" : all;
    if (scattered) {
      code_.line("{} {}[{}];", state_type(state.node), own,
                 layout_.count(state.lifted_factors() & registers_) >> std::popcount(scattered));
      code_.line("scatter_lanes<{:#b}>({}, {});", scattered, all, own);
    }
    if (lanes != 0) code_.line("merge_lanes<{:#b}>({});", lanes, own);
    if (threads != lanes) code_.line("merge_warps<{:#b}>({}, team);", threads, own);
    if (scattered && !state.stays_scattered()) {
      code_.line("gather_lanes<{:#b}>({}, {});", scattered, own, all);
    }
  }

  std::string lift(const Value& state, const std::string& type, const Coordinates& kept) {
    std::vector<std::string> elements, valid;
    const bool is_long = layout_.count(state.reduced & registers_) > 2;
    layout_.for_each_register(state.reduced, kept, [&](const Coordinates& at) {
      const std::string inside = predicate(state.mask, at);
      if (inside == "false") return;
      const std::string element = evaluate(state.operands[0], at);
      elements.push_back(is_long && element.ends_with(')') ? let("float", "v", element) : element);
      valid.push_back(inside);
    });
    if (elements.empty()) return type + "::identity()";
    return kgen::format("{}::of({{{}}}, {{{}}})", type, join(elements, ", "), join(valid, ", "));
  }

  // ---- Values ----

  std::string key_of(int id, const Coordinates& at) const {
    return kgen::format("{}@{}", id, instance_of(layout_, values_[id], at));
  }

  std::string evaluate(int id, const Coordinates& at) {
    const std::string key = key_of(id, at);
    if (const std::string* known = find(key)) return *known;
    std::string text = expression(id, at);
    const Kind kind = values_[id].kind;
    if ((kind == Kind::kMap || kind == Kind::kSelect || kind == Kind::kRounded ||
         kind == Kind::kFinish) &&
        (is_shared_[id] || text.size() > kMaxInlineChars)) {
      text = let("float", "v", text);
    }
    return scopes_.back()[key] = text;
  }

  // A list of the value's instances along a trade's registers.
  std::string instances(int id, const LaneTrade& trade, const Coordinates& at) {
    std::vector<std::string> texts(1 << std::popcount(trade.lanes));
    layout_.for_each_register(trade.register_set(), at, [&](const Coordinates& other) {
      texts[number_of(layout_, trade.registers, other)] = evaluate(id, other);
    });
    return kgen::format("{{{}}}", join(texts, ", "));
  }

  // A user that was dealt out among lanes takes its own instance of an operand that was not.
  std::string operand(const Value& user, size_t number, const Coordinates& at) {
    const int id = user.operands[number];
    if ((values_[id].factors & user.scatter.register_set()).none()) return evaluate(id, at);
    return let(
        "float", "v",
        kgen::format("lanes_own<{:#b}>({})", user.scatter.lanes, instances(id, user.scatter, at)));
  }

  std::string expression(int id, const Coordinates& at) {
    const Value& value = values_[id];
    const ir::Node& node = graph_[value.node];
    switch (value.kind) {
      case Kind::kAccumulator: return kgen::format("acc[{}]", register_number(value, at));
      case Kind::kConstant: return float_literal(node.as<ir::Constant>()->value);
      case Kind::kPosition:
        return let("float", "v",
                   kgen::format("int({})", layout_.text(layout_.at(value.access.offset, at))));
      case Kind::kLoad: return load(value, at);
      case Kind::kSelect: return select(value, at);
      case Kind::kState: return merged_state(id, at);
      case Kind::kFinish: return finish(value.node, evaluate(value.operands[0], at));
      case Kind::kRounded:
        return kgen::format("round_to<{}>({})", cuda_name(node.type),
                            evaluate(value.operands[0], at));
      case Kind::kMap: break;
    }
    const ir::Map& map = *node.as<ir::Map>();
    std::vector<std::string> arguments;
    for (size_t i = 0; i < value.operands.size(); ++i) arguments.push_back(operand(value, i, at));
    for (const double parameter : map.parameters) arguments.push_back(float_literal(parameter));
    return kgen::format("op::{}({})", map.op->name, join(arguments, ", "));
  }

  std::string select(const Value& value, const Coordinates& at) {
    const std::string inside = predicate(value.mask, at);
    const auto choice = [&](size_t number) {
      return number < value.operands.size() ? operand(value, number, at) : "0.0f";
    };
    if (inside == "true" || inside == "false") return choice(inside == "true" ? 0 : 1);
    const std::string within = choice(0);
    return kgen::format("({} ? {} : {})", inside, within, choice(1));
  }

  int64_t register_number(const Value& value, const Coordinates& at) const {
    int64_t number = 0;
    for (size_t id = 0; id < at.size(); ++id) {
      if (value.factors[id]) number += at[id] * layout_.factors()[id].place;
    }
    return number;
  }

  // ---- Memory ----

  std::string predicate(const std::vector<Bound>& bounds, const Coordinates& at,
                        unsigned idle_threads = 0) {
    std::vector<std::string> terms = comparisons(layout_, bounds, at);
    if (llvm::is_contained(terms, "false")) return "false";
    if (idle_threads) terms.push_back(kgen::format("(team.thread & {:#b}) == 0", idle_threads));
    for (std::string& term : terms) term = let("bool", "in", term);
    if (terms.empty()) return "true";
    return terms.size() == 1 ? terms[0] : let("bool", "in", join(terms, " & "));
  }

  // All of a thread's accesses hang from a few pointers, at constant distances.
  std::string address(const std::string& tensor, const Index& offset) {
    const Index moving = offset.without_constant();
    const std::string pointer =
        moving.is_zero()
            ? tensor
            : let("auto", "p", kgen::format("{} + ({})", tensor, layout_.text(moving)));
    return offset.constant() == 0 ? pointer : kgen::format("{} + {}", pointer, offset.constant());
  }

  std::string address(const Access& access, const Coordinates& at) {
    return address(access.tensor.name(), layout_.at(access.offset, at));
  }

  std::string load(const Value& value, const Coordinates& at, std::string_view function = "load") {
    const std::string inside = predicate(value.access.bounds, at);
    if (inside == "false") return "0.0f";
    const Index offset = layout_.at(value.access.offset, at);
    const int64_t width = std::gcd(offset.step(), value.access.vector_elements);
    const Index first = offset.without_constant() + Index(round_down(offset.constant(), width));
    std::string from = address(value.access.tensor.name(), first);
    std::vector<std::string> in_table;
    for (const auto& [size, stride] : value.access.indexed_axes) {
      const std::string row =
          let("unsigned", "i", kgen::format("to_index({})", operand(value, in_table.size(), at)));
      from += kgen::format(" + {} * {}ull", row, stride);
      in_table.push_back(let("bool", "in", kgen::format("{} < {}", row, size)));
    }
    const std::string found = join(in_table, " & ");
    const std::string vector = let("auto", "x",
                                   kgen::format("{}<{}>({}, {}{}{})", function, width, from, inside,
                                                found.empty() ? "" : " & ", found));
    const std::string element =
        kgen::format("{}.at[{}]", vector, offset.constant() - first.constant());
    return found.empty() ? element : kgen::format("({} ? {} : kNan)", found, element);
  }

  std::vector<StoredVector> vectors_of(const Store& store) {
    std::vector<StoredElement> elements;
    const Access& access = store.access;
    layout_.for_each_register(access.offset.variables(), layout_.origin(), [&](const auto& at) {
      const std::string inside = predicate(access.bounds, at, store.idle_threads);
      const Index held = layout_.at(store.held_offset, at);
      if (inside == "false") return;
      elements.push_back({layout_.text(held.without_constant()), layout_.at(access.offset, at),
                          inside, at, held.constant()});
    });
    int64_t widest = widest_store(graph_, store);
    if (store.exchange.lanes) widest = std::min(widest, access.vector_elements);
    return gather_vectors(std::move(elements), widest);
  }

  void load_ahead(const std::vector<int>& loads, const StoredVector& vector) {
    for (const StoredElement& element : vector) {
      for (const int id : loads) {
        const std::string key = key_of(id, element.at);
        if (find(key)) continue;
        const std::string text = load(values_[id], element.at, "load_in_order");
        scopes_.back()[key] = text;
      }
    }
  }

  std::string stored_value(const Store& store, const Coordinates& at) {
    if (!store.exchange.lanes) return evaluate(store.value, at);
    const std::string exchanged =
        let("auto", "e",
            kgen::format("exchange_lanes<{}>({})", 1 << std::popcount(store.exchange.lanes),
                         instances(store.value, store.exchange, at)));
    return kgen::format("{}.at[{}]", exchanged, number_of(layout_, store.exchange.registers, at));
  }

  void store_registers(const Store& store, const std::string& destination) {
    std::vector<StoredVector> vectors = vectors_of(store);
    std::vector<int> loads;
    if (lookahead_registers_) loads = loads_behind(values_, {store.value});
    size_t lookahead = 0;  // in vectors
    if (!loads.empty()) {
      order_by_shared_operand(vectors, layout_, values_, store);
      lookahead = std::max<size_t>(
          1, vectors.size() * *lookahead_registers_ / count_instances(layout_, values_, loads));
    }

    for (size_t i = 0, loaded = 0; i < vectors.size(); ++i) {
      while (loaded < std::min(i + lookahead, vectors.size())) load_ahead(loads, vectors[loaded++]);
      std::vector<std::string> texts;
      for (const StoredElement& element : vectors[i])
        texts.push_back(stored_value(store, element.at));
      const StoredElement& head = vectors[i].front();
      const std::string to = address(destination, head.offset);
      if (store.access.tensor.is_partials) {
        code_.line("store_partial({}, {}, {});", to, head.inside, texts[0]);
      } else {
        code_.line("store({}, {}, {{{}}});", to, head.inside, join(texts, ", "));
      }
    }
  }

  Code& code_;
  const ir::Graph& graph_;
  const Layout& layout_;
  const std::vector<Value>& values_;
  const std::optional<int64_t> lookahead_registers_;
  const bool fast_math_;
  const VariableSet registers_;
  std::vector<bool> is_shared_;  // an instance of the value has several users
  std::vector<std::map<std::string, std::string>> scopes_;
  int next_name_ = 0;
};

}  // namespace

void emit_epilogue(Code& code, const ir::Graph& graph, const Layout& layout,
                   const Epilogue& epilogue, const Destinations& destinations, bool fast_math) {
  Emitter emitter(code, graph, layout, epilogue, fast_math);
  for (const LoopNest& nest : order_loop_nests(layout, epilogue)) emitter.emit(nest, destinations);
}

void emit_update(Code& code, const ir::Graph& graph, const Layout& layout, const Epilogue& update,
                 bool fast_math) {
  Emitter(code, graph, layout, update, fast_math).update_accumulators();
}

std::vector<std::string> comparisons(const Layout& layout, const std::vector<Bound>& bounds,
                                     const Coordinates& at) {
  std::vector<std::string> terms;
  for (const Bound& bound : bounds) {
    const Index index = layout.at(bound.index, at);
    if (bound.limit == kLaunchBatch) {
      terms.push_back(layout.text(index) + " < batch");
      continue;
    }
    if (index.min() >= bound.limit || index.max() < bound.lower) return {"false"};
    // The constant moves to the other side, so the comparison is of unsigned numbers. In lowest
    // terms, the elements of an aligned vector come out with the same one.
    const auto compare = [&](std::string_view relation, int64_t limit) {
      const int64_t step = index.step();
      terms.push_back(kgen::format("{} {} {}", layout.text(index.without_constant() / step),
                                   relation, ceil_div(limit - index.constant(), step)));
    };
    if (index.min() < bound.lower) compare(">=", bound.lower);
    if (index.max() >= bound.limit) compare("<", bound.limit);
  }
  return terms;
}

void emit_map_function(Code& code, const ir::MapOp& op, bool fast_math) {
  std::string parameters = op.arity == 1 ? "float x" : "float x, float y";
  for (const ir::MapParameter& parameter : op.parameters) {
    parameters += kgen::format(", float {}", parameter.name);
  }
  code.open(kgen::format("__device__ __forceinline__ static float {}({})", op.name, parameters));
  code.append(op.cuda_body(fast_math));
  code.close();
}

}  // namespace kgen::codegen
