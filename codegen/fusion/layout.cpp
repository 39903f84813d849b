#include "codegen/fusion/layout.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <limits>

#include "codegen/base/arithmetic.h"

namespace kgen::codegen {
namespace {

using ir::Index;
using ir::VariableSet;

constexpr int64_t kMostNumbers = std::numeric_limits<int32_t>::max();

const char* level_name(Level level, int64_t place) {
  switch (level) {
    case Level::kRegister: return "register";
    case Level::kThread: return place < kWarpLanes ? "lane" : "warp";
    case Level::kLoop: return "step";
    case Level::kBlock: return "block";
  }
  KGEN_BUG("unknown level");
}

int64_t coefficient_of(const Index& index, int variable) {
  for (const auto& [coefficient, atom] : index.terms()) {
    if (!atom.dividend && atom.variable == variable) return coefficient;
  }
  return 0;
}

}  // namespace

int64_t max_batch(int64_t graph_batch) { return std::max<int64_t>(graph_batch, 1 << 26); }

Layout::Layout(const ir::Graph& graph, const ir::Kernel& kernel, int64_t slots)
    : dims_(kernel.domain.dims), is_batched_(graph[kernel.root()].batch_axis.has_value()) {
  axes_.push_back({.name = "sample", .extent = is_batched_ ? graph.batch : 1});
  axes_.push_back({.name = "slot", .extent = slots});
}

Layout::AxisId Layout::add_axis(std::string name, std::vector<int> dims) {
  LogicalAxis axis{.name = std::move(name), .dims = std::move(dims)};
  for (const int dim : axis.dims) axis.extent *= dims_[dim].extent;
  axes_.push_back(std::move(axis));
  return axes_.size() - 1;
}

Layout::AxisId Layout::add_flat_axis(std::string name, std::vector<int> dims) {
  return flat_axis_.emplace(add_axis(std::move(name), std::move(dims)));
}

std::vector<int> Layout::dims_of(const std::vector<int>& root_axes) const {
  std::vector<int> dims;
  for (int dim = 0; dim < std::ssize(dims_); ++dim) {
    if (llvm::is_contained(root_axes, dims_[dim].axis)) dims.push_back(dim);
  }
  llvm::sort(dims, [&](int a, int b) {
    return std::pair(dims_[a].axis, -dims_[a].stride) < std::pair(dims_[b].axis, -dims_[b].stride);
  });
  return dims;
}

void Layout::push_factor(LogicalAxis& axis, Level level, int64_t extent, int64_t place) {
  if (extent == 1) return;
  std::string name = kgen::format("{}_{}", axis.name, level_name(level, place));
  if (llvm::any_of(factors_, [&](const Factor& other) { return other.name == name; })) {
    name += std::to_string(factors_.size());
  }
  axis.index += Index::variable(static_cast<int>(factors_.size()), extent) * axis.covered;
  axis.covered *= extent;
  factors_.push_back({name, level, extent, place});
}

void Layout::add(AxisId id, Level level, int64_t extent, int64_t place) {
  LogicalAxis& axis = axes_[id];
  int64_t boundary = 1;
  for (size_t i = axis.dims.size(); i-- > 1;) {
    boundary *= dims_[axis.dims[i]].extent;
    const int64_t inner = boundary / axis.covered;
    if (boundary % axis.covered != 0 || extent % inner != 0) continue;
    push_factor(axis, level, inner, place);
    extent /= inner;
    if (level != Level::kLoop) place *= inner;
  }
  push_factor(axis, level, extent, place);
}

void Layout::add_blocks(AxisId id, int64_t extent) {
  add(id, Level::kBlock, extent, blocks_);
  blocks_ *= extent;
}

void Layout::finish() {
  if (flat_axis_) return finish_flat_axis();
  LogicalAxis& sample = axes_[kSample];
  items_per_block_ = sample.covered;
  if (!is_batched_) return;
  push_factor(sample, Level::kBlock, ceil_div(max_batch(sample.extent), sample.covered), blocks_);
}

void Layout::finish_flat_axis() {
  LogicalAxis& flat = axes_[*flat_axis_];
  if (!is_batched_) {
    add_blocks(*flat_axis_, flat.remaining());
    flat_index_ = flat.index;
    return;
  }
  items_per_sample_ = flat.extent;
  items_per_block_ = flat.covered;
  push_factor(flat, Level::kBlock, kMostNumbers / flat.covered, blocks_);
  flat_index_ = flat.index;
  axes_[kSample].index = flat_index_ / flat.extent;
  flat.index = flat_index_ % flat.extent;
  flat.covered = flat.extent;
}

std::optional<int64_t> Layout::blocks_per_sample() const {
  if (!is_batched_ || items_per_sample_ % items_per_block_ != 0) return std::nullopt;
  return items_per_sample_ / items_per_block_ * blocks_;
}

int64_t Layout::most_samples() const {
  const int64_t items = kMostNumbers / blocks_ * items_per_block_;
  return (flat_axis_ ? std::min(items, round_down(kMostNumbers, items_per_block_)) : items) /
         items_per_sample_;
}

int64_t Layout::block_count() const {
  return blocks_ * ceil_div(axes_[kSample].extent * items_per_sample_, items_per_block_);
}

int64_t Layout::warp_count() const { return block_count() * (threads / kWarpLanes); }

Index Layout::locate(const Index& in_dims) const {
  Index result(in_dims.constant());
  for (const auto& [coefficient, atom] : in_dims.terms()) {
    if (!atom.dividend) continue;
    const Index dividend = locate(*atom.dividend);
    const bool is_quotient = atom.kind == Index::Atom::Kind::kQuotient;
    result += (is_quotient ? dividend / atom.size : dividend % atom.size) * coefficient;
  }

  // Neighbouring dims that the index also takes as neighbouring digits need no division between.
  for (const LogicalAxis& axis : axes_) {
    int64_t stride = 1;
    for (size_t end = axis.dims.size(); end > 0;) {
      const int64_t coefficient = coefficient_of(in_dims, axis.dims[end - 1]);
      int64_t extent = 1;
      do {
        extent *= dims_[axis.dims[--end]].extent;
      } while (end > 0 && coefficient_of(in_dims, axis.dims[end - 1]) == coefficient * extent);
      if (coefficient != 0) {
        const Index digits = axis.index / stride;
        result += (end == 0 ? digits : digits % extent) * coefficient;
      }
      stride *= extent;
    }
  }
  return result;
}

VariableSet Layout::factors_of(VariableSet dims) const {
  VariableSet factors;
  for (int dim = 0; dim < std::ssize(dims_); ++dim) {
    if (dims[dim]) factors |= locate(Index::variable(dim, dims_[dim].extent)).variables();
  }
  return factors;
}

std::vector<Bound> Layout::edges(const ir::Position& position, const ir::Shape& shape) const {
  std::vector<Bound> bounds = ir::bounds_of(position, shape);
  for (Bound& bound : bounds) bound.index = locate(bound.index);
  // Only an axis's outermost dim can overflow. Taking its neighbours along saves the division.
  const VariableSet present = ir::variables_of(position);
  for (const LogicalAxis& axis : axes_) {
    int64_t limit = 1;
    for (const int dim : axis.dims) {
      if (!present[dim]) break;
      limit *= dims_[dim].extent;
    }
    if (limit > 1 && axis.covered > axis.extent) {
      bounds.push_back({axis.index / (axis.extent / limit), limit});
    }
  }
  return bounds;
}

std::vector<Bound> Layout::batch_edge() const {
  if (items_per_sample_ % items_per_block_ == 0) return {};
  return {{axes_[kSample].index, kLaunchBatch}};
}

VariableSet Layout::at_level(Level level) const {
  VariableSet set;
  for (size_t id = 0; id < factors_.size(); ++id) set[id] = factors_[id].level == level;
  return set;
}

int64_t Layout::count(VariableSet factors) const {
  int64_t product = 1;
  for (size_t id = 0; id < factors_.size(); ++id) product *= factors[id] ? factors_[id].extent : 1;
  return product;
}

unsigned Layout::thread_mask(VariableSet factors) const {
  int64_t mask = 0;
  for (size_t id = 0; id < factors_.size(); ++id) {
    const Factor& factor = factors_[id];
    if (factors[id] && factor.level == Level::kThread)
      mask |= ((int64_t{1} << bits_for(factor.extent)) - 1) * factor.place;
  }
  return static_cast<unsigned>(mask);
}

void Layout::for_each_register(VariableSet factors, Coordinates base,
                               const std::function<void(const Coordinates&)>& visit) const {
  factors &= at_level(Level::kRegister);
  for (int64_t number = 0, total = count(factors); number < total; ++number) {
    int64_t rest = number;
    for (size_t id = 0; id < factors_.size(); ++id) {
      if (!factors[id]) continue;
      base[id] = rest % factors_[id].extent;
      rest /= factors_[id].extent;
    }
    visit(base);
  }
}

Index Layout::at(const Index& index, const Coordinates& coordinates) const {
  return index.substitute([&](const Index::Atom& atom) {
    const bool is_known = factors_[atom.variable].level == Level::kRegister;
    return is_known ? Index(coordinates[atom.variable]) : Index({1, atom});
  });
}

Index Layout::part(const Index& index, Level level) const {
  return index.substitute([&](const Index::Atom& atom) {
    return factors_[atom.variable].level == level ? Index({1, atom}) : Index();
  });
}

std::string Layout::text(const Index& index) const {
  const char* suffix = index.max() > std::numeric_limits<int32_t>::max() ? "ull" : "";
  std::vector<std::string> parts;
  for (const auto& [coefficient, atom] : index.terms()) {
    std::string part;
    if (atom.dividend) {
      const char* operation = atom.kind == Index::Atom::Kind::kQuotient ? "/" : "%";
      part = kgen::format("({}) {} {}", text(*atom.dividend), operation, atom.size);
    } else {
      part = factors_[atom.variable].name;
    }
    parts.push_back(coefficient == 1 ? part : kgen::format("{} * {}{}", part, coefficient, suffix));
  }
  if (parts.empty() || index.constant() != 0) parts.push_back(std::to_string(index.constant()));
  return join(parts, " + ");
}

std::string Layout::declarations(VariableSet factors) const {
  std::string lines;
  for (size_t id = 0; id < factors_.size(); ++id) {
    if (!factors[id]) continue;
    const auto& [name, level, extent, place] = factors_[id];
    const bool is_outermost = level == Level::kBlock && place == blocks_;
    lines += kgen::format("const unsigned {} = {}{}{};\n", name,
                          level == Level::kThread ? "team.thread" : "block",
                          place == 1 ? "" : kgen::format(" / {}", place),
                          is_outermost ? "" : kgen::format(" % {}", extent));
  }
  return lines;
}

}  // namespace kgen::codegen
