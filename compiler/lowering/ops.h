// The ops that a spec may name, each with its arguments and its lowering to the IR's primitives.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/lowering/arguments.h"
#include "compiler/lowering/chain.h"

namespace kgen::compiler {

struct OpDefinition {
  std::string name;
  std::vector<ArgumentDefinition> arguments;  // `op: value` gives the first
  std::function<ir::NodeId(Chain&, ir::NodeId x, Arguments&)> lower;
  bool takes_any_type = false;  // integers and booleans too
};

using OpTable = std::vector<OpDefinition>;

const OpTable& op_table();

// Takes any of PyTorch's spellings. Throws InputError, with the nearest name.
const OpDefinition& find_op(const SpecOp& op);

// As `batch_norm` has BatchNorm1d, BatchNorm2d and BatchNorm3d.
bool has_module_for_each_rank(const std::string& name);

// Its own, then those that every op takes.
std::vector<ArgumentDefinition> accepted_arguments(const OpDefinition& op);

// The table's parts.
void add_elementwise_ops(OpTable& table);  // the table of maps, `to` and dropout
void add_layer_ops(OpTable& table);        // convolutions and linear
void add_pool_ops(OpTable& table);
void add_reduction_ops(OpTable& table);  // and softmax
void add_norm_ops(OpTable& table);
void add_shape_ops(OpTable& table);       // those that keep the order of the elements
void add_movement_ops(OpTable& table);    // those that pick, repeat, reorder or join them
void add_resampling_ops(OpTable& table);  // pad, interpolate and embedding
void add_product_ops(OpTable& table);     // matmul and attention

// ---- What lowerings share ----

// The tensor that an argument names.
ir::NodeId read_label(Chain& chain, Arguments& args, std::string_view name);

// Gives both the same rank, by PyTorch's rule. `y` is the argument `name`. Their last `matrix_axes`
// need not agree.
std::pair<ir::NodeId, ir::NodeId> broadcast(Chain& chain, ir::NodeId x, ir::NodeId y,
                                            const Arguments& args, std::string_view name,
                                            size_t matrix_axes = 0);

// The argument `value`, as a tensor of that type holds it.
double read_fill(const Chain& chain, ElementType type, Arguments& args);

// The type of what is computed from both, by PyTorch's rule.
ElementType promoted(const ir::Node& x, const ir::Node& y);

struct Softmax {
  ir::NodeId result;
  ir::NodeId maximum;
};
Softmax softmax(Chain& chain, ir::NodeId logits, const ir::Axes& axes, bool is_log = false);

// Lets `multiply` see `x` as a matrix of rows, and gives its result the first axes of `x` again.
ir::NodeId multiply_rows(
    Chain& chain, ir::NodeId x, int64_t features,
    const std::function<ir::NodeId(ir::NodeId matrix, const ir::Shape& result)>& multiply);

}  // namespace kgen::compiler
