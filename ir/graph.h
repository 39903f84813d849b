// The fusion IR: a list of nodes in dependency order, each one a tensor. Axes are logical, as in
// PyTorch: only a node's strides say how it lies in memory.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "support/element_type.h"
#include "support/error.h"
#include "support/memory_format.h"

namespace kgen::ir {

using NodeId = int;
using Shape = llvm::SmallVector<int64_t, 5>;
using Strides = Shape;  // in elements, one for each axis

int64_t element_count(const Shape& shape);

// How the products of an fp32 layer are formed. At kFp16 and kBf16 its operands, and the tensors
// that layers read, may be rounded to that type.
enum class Precision { kTf32, kFp32, kFp16, kBf16 };

inline constexpr Precision kPrecisions[] = {Precision::kTf32, Precision::kFp32, Precision::kFp16,
                                            Precision::kBf16};

ElementType narrowest_type(Precision precision);  // that it lets an fp32 tensor be rounded to

// A tensor that the caller gives with each launch.
struct Input {
  std::string name;
  bool operator==(const Input&) const = default;
};

// A tensor that the caller binds once.
struct Weight {
  // What the tensor is to its layer; a check draws values that suit it.
  enum class Role { kFilter, kBias, kScale, kOffset, kVariance };

  std::string name;
  Role role = Role::kScale;
  double fan_in = 1;  // of a filter: the products summed into one output, on average
  bool operator==(const Weight&) const = default;
};

// One number, with the shape of its node, in which every size is 1.
struct Constant {
  double value = 0;
  bool operator==(const Constant& other) const;  // by bits: -0 is not 0, and NaN is NaN
};

// 0, 1, 2 and so on, in row-major order.
struct Iota {
  bool operator==(const Iota&) const = default;
};

struct MapOp;  // a row of the table in ir/map_ops.h

// An elementwise function. Its operands have its rank, and broadcast along axes of size 1.
struct Map {
  const MapOp* op = nullptr;
  llvm::SmallVector<double, 2> parameters;
  std::span<const double> arguments() const { return {parameters.data(), parameters.size()}; }
  bool operator==(const Map& other) const;  // parameters compare as constants do
};

// How a window moves along one spatial axis. The result's shape says where it stops.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  bool operator==(const WindowAxis&) const = default;
};

// [N, C, spatial...] by a filter, without bias. The filter is [K, C / groups, window...], or
// [C, K / groups, window...] when transposed. A linear layer has no spatial axes. The filter is
// rounded to the input's type.
//
//   forward:     input position  = output position * stride + tap * dilation - pad_before
//   transposed:  output position = input position  * stride + tap * dilation - pad_before
struct Contraction {
  llvm::SmallVector<WindowAxis, 3> axes;
  int64_t groups = 1;
  bool transposed = false;
  // The groups share one filter, [K / groups, C, window...], and each sums its own part of C.
  bool splits_sum = false;
  // Each of the N images has a filter of its own, [N..., K, C], whose first axes count the images.
  // That is a batch of matrix products: there is one spatial axis, with a window of 1.
  bool has_image_filters = false;
  bool operator==(const Contraction&) const = default;
};

// [..., M, K] by [..., K, N], whose first axes broadcast. The second is rounded to the first's
// type.
struct Matmul {
  bool operator==(const Matmul&) const = default;
};

enum class Reducer {
  kSum,
  kMean,
  kVariance,  // the mean squared deviation, with no correction
  kMax,       // NaN wins here and in kMin
  kMin,
  kSumExp,  // the sum of exp(x - max(x)), so NaN where that maximum is infinite
  kLogSumExp,
};

// A reduction over windows on the last axes. Positions outside the operand take no part.
struct Window {
  Reducer reducer = Reducer::kMax;  // kMax or kMean
  llvm::SmallVector<WindowAxis, 3> axes;
  bool counts_padding = false;  // a mean's divisor includes positions in the declared padding
  bool adaptive = false;  // window i of n covers [floor(i * size / n), ceil((i + 1) * size / n))
  bool operator==(const Window&) const = default;
};

// A reduction over whole axes, which stay in the shape with size 1.
struct Reduce {
  Reducer reducer = Reducer::kSum;
  llvm::SmallVector<int, 4> axes;  // ascending

  bool is_extreme() const { return reducer == Reducer::kMax || reducer == Reducer::kMin; }
  bool operator==(const Reduce&) const = default;
};

// The operand's elements under the node's shape. ir/view.h says which lies where. A view has no
// memory of its own.
struct View {
  enum class Kind {
    kReshape,  // all of them, in the same order
    kPermute,  // all of them; axis i is the operand's axes[i]
    kSlice,    // along each axis, those from a start on, a step apart; a step of 0 repeats one
  };
  Kind kind = Kind::kReshape;
  llvm::SmallVector<int, 4> axes;
  Shape starts;
  Shape steps;

  static View whole_slice(size_t rank) {
    return {.kind = Kind::kSlice, .starts = Shape(rank, 0), .steps = Shape(rank, 1)};
  }
  bool is_crop() const;  // a slice that takes the first elements along each axis
  bool operator==(const View&) const = default;
};

// Its operands, one after another along an axis.
struct Concat {
  int axis = 0;

  bool operator==(const Concat&) const = default;
};

// Elements of a table, the first operand. Each further operand holds indices into one of `axes`.
// Indices broadcast as a map's operands do, and so does the table along its other axes. An index
// outside the table gives NaN.
struct Gather {
  llvm::SmallVector<int, 3> axes;

  bool operator==(const Gather&) const = default;
};

using Op = std::variant<Input, Weight, Constant, Iota, Map, Contraction, Matmul, Window, Reduce,
                        View, Concat, Gather>;

// The item of the spec that a node was made for.
struct Origin {
  std::string op;  // as the spec spells it
  Location where;
  std::string name;  // what the spec calls it, or `op_place`
};

struct Node {
  Op op;
  llvm::SmallVector<NodeId, 2> operands;
  Shape shape;
  // The axis whose size is a multiple of the batch; those before it have size 1. No node has one in
  // a graph whose batch is fixed.
  std::optional<int> batch_axis;
  int origin = -1;                        // into Graph::origins; -1 for inputs and params
  ElementType type = ElementType::kFp32;  // that it is rounded to, if it is stored
  // Where it is stored. Until a graph is planned, only channels-last inputs and weights have them.
  Strides strides;
  int64_t offset = 0;  // of its first element, in the memory that it shares with other tensors

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(op);
  }
  bool is_reshape() const;
  bool is_product() const { return is<Contraction>() || is<Matmul>(); }
  bool has_strides() const { return strides.size() == shape.size(); }

  // Of an Input or a Weight; null for any other node.
  const std::string* tensor_name() const;
};

int64_t bytes_of(const Node& node);  // of its elements, without any gaps between them

// Whether two nodes of a graph define the same tensor, wherever in the spec they came from.
bool same_definition(const Node& a, const Node& b);

// The positions of a larger tensor, along one axis, that lie on either side of a part of it.
struct Margins {
  int axis = 0;
  int64_t before = 0;
  int64_t after = 0;

  Shape around(Shape part) const;
};

struct Output {
  std::string name;
  NodeId node = 0;
  MemoryFormat format = MemoryFormat::kContiguous;
  std::optional<Margins>
      margins;  // if the node is one part of a joined tensor, which has the format
};

// Why a graph runs at one batch only.
struct FixedBatch {
  int origin = -1;
  std::string reason;
};

struct Graph {
  std::vector<Node> nodes;  // operands come before their users
  std::vector<Output> outputs;
  std::vector<Origin> origins;
  Precision precision = Precision::kTf32;
  int64_t batch = 1;  // the first size of the first input
  std::optional<FixedBatch> fixed_batch;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId id_of(const Node& own) const { return static_cast<NodeId>(&own - nodes.data()); }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  // The node's shape at a batch of 1, or its whole shape if it does not scale with the batch.
  Shape sample_shape(NodeId id) const;
};

// The same graph at another batch. The batch must not be fixed.
Graph with_batch(const Graph& graph, int64_t batch);

}  // namespace kgen::ir
