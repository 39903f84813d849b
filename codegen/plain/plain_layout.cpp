#include "codegen/plain/plain_layout.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <numeric>

#include "codegen/base/arithmetic.h"

namespace kgen::codegen {
namespace {

using ir::VariableSet;
using AxisId = Layout::AxisId;

constexpr int64_t kMaxWindowRegisters = 9;        // a reduction this short stays in one thread
constexpr int64_t kMaxRegisters = 18;             // values that a thread holds of one tensor
constexpr int64_t kStepsPerPartial = 16;          // so that partials are few beside the data
constexpr int64_t kThreadsToFillGpu = 128 << 10;  // about a thousand on each SM

// Beyond a warp, a few steps in each thread are cheaper than a merge through shared memory.
constexpr int kFewStepBits = 2;
constexpr int kManyStepBits = 4;

constexpr int64_t kBlocksToFillGpu = 256;
constexpr int64_t kPlentyOfBlocks = 2048;  // about two waves

// Each block along an added dim repeats the reductions, so it has these steps for each of theirs.
constexpr int64_t kLeastAddedSteps = 8;
constexpr int64_t kMostAddedSteps = 64;

// Dims that every node has either all or none of. They share a logical axis, wherever they lie.
struct DimClass {
  enum class Role {
    kRow,       // nothing reduces it
    kInBlock,   // a reduction that ends in this kernel does
    kCrossing,  // only reductions that leave partials do
    kAdded,     // a broadcast adds it
  };

  Role role = Role::kRow;
  std::vector<bool> nodes;  // which of the kernel's positions have it
  std::vector<int> dims;
  int loop_depth = 0;  // the reductions that do not keep it; its loop is inside theirs
  AxisId axis = 0;
  int end_bit = 0;

  bool meets(const DimClass& other) const {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] && other.nodes[i]) return true;
    }
    return false;
  }
};

using Role = DimClass::Role;

// The dims in the memory order of the kernel's largest tensor, innermost first, then the others.
std::vector<int> dims_by_stride(const ir::Graph& graph, const ir::Kernel& kernel) {
  ir::NodeId largest = kernel.root();
  for (const ir::NodeId id : kernel.stores) {
    if (ir::element_count(graph[id].shape) > ir::element_count(graph[largest].shape)) largest = id;
  }
  std::vector<int> order;
  for (const ir::NodeId id : {largest, kernel.root()}) {
    const ir::Index offset = ir::offset_at(kernel.domain.positions.at(id), graph[id].strides);
    for (const auto& term : llvm::reverse(offset.terms())) {
      if (!llvm::is_contained(order, term.atom.variable)) order.push_back(term.atom.variable);
    }
  }
  for (const auto& [id, position] : kernel.domain.positions) {
    for (int dim = 0; dim < std::ssize(kernel.domain.dims); ++dim) {
      if (ir::variables_of(position)[dim] && !llvm::is_contained(order, dim)) order.push_back(dim);
    }
  }
  return order;
}

DimClass classify(const ir::Graph& graph, const ir::Kernel& kernel, int dim) {
  const ir::Domain& domain = kernel.domain;
  DimClass dim_class;
  for (const auto& [id, position] : domain.positions) {
    const bool has_dim = ir::variables_of(position)[dim];
    dim_class.nodes.push_back(has_dim);
    if (!graph[id].is<ir::Reduce>() || has_dim) continue;
    ++dim_class.loop_depth;
    if (domain.contains(graph[id].operands[0])) dim_class.role = Role::kInBlock;
  }
  for (const ir::NodeId id : kernel.partials) {
    const VariableSet spanned = ir::variables_of(domain.positions.at(graph[id].operands[0]));
    const bool is_reduced = domain.reduced_dims(graph[id])[dim];
    dim_class.nodes.push_back(spanned[dim] && !is_reduced);
    if (is_reduced && dim_class.role == Role::kRow) dim_class.role = Role::kCrossing;
  }
  if (domain.dims[dim].axis == ir::Dim::kAdded) dim_class.role = Role::kAdded;
  return dim_class;
}

// How many elements of the kernel's largest tensor fill a vector.
int64_t vector_elements(const ir::Graph& graph, const ir::Kernel& kernel) {
  const ir::Node* largest = nullptr;
  for (const ir::NodeId id : llvm::concat<const ir::NodeId>(kernel.loads, kernel.stores)) {
    if (!largest || ir::element_count(graph[id].shape) > ir::element_count(largest->shape))
      largest = &graph[id];
  }
  return largest && is_float(largest->type) ? widest_vector(largest->type) : kVectorFloats;
}

struct Options {
  std::optional<int64_t> slots;
  int block_bits = kBlockBits;
  int step_bits = kFewStepBits;
  int64_t repeats = 1;
};

class LoadsPlanner {
 public:
  LoadsPlanner(const ir::Graph& graph, const ir::Kernel& kernel, const Options& options)
      : kernel_(kernel),
        options_(options),
        vector_elements_(vector_elements(graph, kernel)),
        order_(dims_by_stride(graph, kernel)),
        layout_(graph, kernel, options.slots.value_or(1)) {
    for (const int dim : order_) {
      const DimClass alike = classify(graph, kernel, dim);
      auto dim_class =
          llvm::find_if(classes_, [&](const DimClass& c) { return c.nodes == alike.nodes; });
      if (dim_class == classes_.end()) dim_class = classes_.insert(dim_class, alike);
      dim_class->dims.insert(dim_class->dims.begin(), dim);
    }
    for (DimClass& dim_class : classes_) {
      constexpr const char* kNames[] = {"row", "inner", "span", "wide"};
      dim_class.axis = layout_.add_axis(kNames[static_cast<int>(dim_class.role)], dim_class.dims);
    }
    if (options.slots > 1) {
      // Slots meet every dim of the partials, whose positions come first.
      DimClass slot{.role = Role::kInBlock, .loop_depth = 1 << 20, .axis = Layout::kSlot};
      slot.nodes.resize(kernel.domain.positions.size() + kernel.partials.size());
      slot.nodes[0] = true;
      classes_.push_back(slot);
    }
  }

  Layout run() && {
    assign_registers();
    assign_threads();
    if (!classes_.empty() && classes_.front().role == Role::kRow)
      add_registers(classes_.front(), even_share(remaining(classes_.front()), options_.repeats));
    assign_loops_and_blocks();
    layout_.finish();
    return std::move(layout_);
  }

 private:
  int64_t remaining(const DimClass& dim_class) const {
    return layout_.axis(dim_class.axis).remaining();
  }

  void add_registers(const DimClass& dim_class, int64_t extent) {
    layout_.add(dim_class.axis, Level::kRegister, extent, registers_);
    registers_ *= extent;
  }

  // Small windows go to registers whole. The innermost dim beyond them completes a vector, and its
  // class leads: it gets the lanes, so that a warp's accesses coalesce.
  void assign_registers() {
    for (const DimClass& dim_class : classes_) {
      const int64_t extent = remaining(dim_class);
      if (dim_class.role == Role::kInBlock && !dim_class.dims.empty() &&
          extent <= kMaxWindowRegisters && registers_ * extent <= kMaxRegisters) {
        add_registers(dim_class, extent);
      }
    }
    int64_t contiguous = 1;
    for (const int dim : order_) {
      const auto dim_class = llvm::find_if(
          classes_, [&](const DimClass& c) { return llvm::is_contained(c.dims, dim); });
      if (remaining(*dim_class) == 1) {
        contiguous *= kernel_.domain.dims[dim].extent;
        continue;
      }
      const bool loads_vectors = !options_.slots || dim_class->role == Role::kAdded;
      if (loads_vectors && contiguous < vector_elements_ && vector_elements_ % contiguous == 0) {
        add_registers(*dim_class, std::gcd(remaining(*dim_class), vector_elements_ / contiguous));
      }
      std::rotate(classes_.begin(), dim_class, dim_class + 1);
      return;
    }
  }

  // Classes that never meet in one tensor may use the same bits of the thread's number.
  void add_threads(DimClass& dim_class, int max_bits) {
    int first_bit = dim_class.end_bit;
    for (const DimClass& other : classes_) {
      if (dim_class.meets(other)) first_bit = std::max(first_bit, other.end_bit);
    }
    const int bits =
        std::min({max_bits, bits_for(remaining(dim_class)), options_.block_bits - first_bit});
    if (bits == 0) return;
    layout_.add(dim_class.axis, Level::kThread, 1 << bits, 1 << first_bit);
    dim_class.end_bit = first_bit + bits;
  }

  // With rows enough, each thread reduces alone. With few, narrow blocks spread them over more SMs:
  // down to a sector of a tensor, and to one row of partials, which are small and in L2.
  int leading_row_bits() const {
    const int64_t rows = remaining(classes_.front()) * layout_.axis(Layout::kSample).extent;
    if (rows >= kThreadsToFillGpu) return options_.block_bits;
    return std::clamp(bits_for(rows) - bits_for(kBlocksToFillGpu), options_.slots ? 0 : 3,
                      kLaneBits);
  }

  void assign_threads() {
    const int64_t samples = layout_.axis(Layout::kSample).extent;
    if (!classes_.empty() && classes_.front().role == Role::kRow) {
      add_threads(classes_.front(), leading_row_bits());
    }
    for (DimClass& dim_class : classes_) {
      const int bits =
          dim_class.role == Role::kInBlock
              ? std::max(kLaneBits, bits_for(remaining(dim_class)) - options_.step_bits)
              : options_.block_bits;
      if (dim_class.role != Role::kRow) add_threads(dim_class, bits);
    }
    int used_bits = 0;
    for (DimClass& dim_class : classes_) {
      if (dim_class.role == Role::kRow) add_threads(dim_class, options_.block_bits);
      used_bits = std::max(used_bits, dim_class.end_bit);
    }
    const int sample_bits = std::min(bits_for(samples), options_.block_bits - used_bits);
    layout_.add(Layout::kSample, Level::kThread, 1 << sample_bits, 1 << used_bits);
    layout_.threads = 1 << std::max(used_bits + sample_bits, kLaneBits);
  }

  void assign_loops_and_blocks() {
    int64_t steps = 1, rows = layout_.axis(Layout::kSample).remaining();
    for (const DimClass& dim_class : classes_) {
      if (dim_class.role == Role::kRow) rows *= remaining(dim_class);
    }
    const auto add_loop = [&](const DimClass& dim_class, int64_t max_steps) {
      const int64_t extent = even_share(remaining(dim_class), max_steps);
      layout_.add(dim_class.axis, Level::kLoop, extent, dim_class.loop_depth);
      steps *= extent;
    };
    for (const DimClass& dim_class : classes_) {
      if (dim_class.role == Role::kInBlock) add_loop(dim_class, remaining(dim_class));
    }
    for (const DimClass& dim_class : classes_) {
      if (dim_class.role == Role::kCrossing) add_loop(dim_class, ceil_div(kStepsPerPartial, steps));
      if (dim_class.role == Role::kAdded) {
        add_loop(dim_class, std::clamp(remaining(dim_class) * rows / kPlentyOfBlocks,
                                       kLeastAddedSteps * steps, kMostAddedSteps * steps));
      }
      layout_.add_blocks(dim_class.axis, remaining(dim_class));
    }
  }

  const ir::Kernel& kernel_;
  const Options options_;
  const int64_t vector_elements_;
  const std::vector<int> order_;
  Layout layout_;
  std::vector<DimClass> classes_;
  int64_t registers_ = 1;
};

}  // namespace

Layout plain_layout(const ir::Graph& graph, const ir::Kernel& kernel,
                    std::optional<int64_t> slots) {
  return LoadsPlanner(graph, kernel, {.slots = slots}).run();
}

std::optional<Layout> long_loop_layout(const ir::Graph& graph, const ir::Kernel& kernel) {
  Layout layout = LoadsPlanner(graph, kernel, {.step_bits = kManyStepBits}).run();
  if (layout.block_count() * layout.threads < kThreadsToFillGpu) return std::nullopt;
  return layout;
}

Layout warp_layout(const ir::Graph& graph, const ir::Kernel& kernel, int64_t repeats) {
  return LoadsPlanner(graph, kernel, {.block_bits = kLaneBits, .repeats = repeats}).run();
}

}  // namespace kgen::codegen
