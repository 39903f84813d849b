#include "compiler/lower.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <set>

#include "compiler/limits.h"
#include "compiler/lowering/ops.h"
#include "ir/verify.h"

namespace kgen::compiler {
namespace {

const OpTable& op_table() {
  static const OpTable table = [] {
    OpTable ops;
    add_layer_ops(ops);
    add_elementwise_ops(ops);
    add_pool_ops(ops);
    add_reduction_ops(ops);
    add_norm_ops(ops);
    add_shape_ops(ops);
    return ops;
  }();
  return table;
}

// The same for all of PyTorch's spellings: `leaky_relu`, `F.leaky_relu`, `torch.nn.LeakyReLU`.
std::string bare_name(llvm::StringRef name) {
  for (const char* prefix : {"torch.", "nn.", "functional.", "F."}) name.consume_front(prefix);
  std::string bare = name.lower();
  std::erase(bare, '_');
  for (const char* any_rank : {"batchnorm", "instancenorm", "dropout"}) {
    llvm::StringRef rank = bare;
    if (rank.consume_front(any_rank) && (rank == "1d" || rank == "2d" || rank == "3d"))
      return any_rank;
  }
  return bare;
}

// Names that people reach for, and that no slip of the fingers explains.
std::optional<std::string_view> known_synonym(std::string_view bare) {
  constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
      {"max", "amax"},     {"min", "amin"},      {"swish", "silu"},  {"clip", "clamp"},
      {"view", "reshape"}, {"multiply", "mul"},  {"scale", "mul"},   {"subtract", "sub"},
      {"divide", "div"},   {"matmul", "linear"}, {"gemm", "linear"}, {"dense", "linear"}};
  for (const auto& [synonym, name] : kSynonyms) {
    if (synonym == bare) return name;
  }
  return std::nullopt;
}

const OpDefinition& find_op(const SpecOp& op) {
  const std::string bare = bare_name(op.name);
  std::vector<std::string> names;
  for (const OpDefinition& definition : op_table()) {
    if (bare_name(definition.name) == bare) return definition;
    names.push_back(definition.name);
  }
  if (op.name.find(':') != std::string::npos) {
    throw InputError(op.where, kgen::format("{} needs a space after its colon", quote(op.name)));
  }
  const std::string advice =
      op.name.find('(') != std::string::npos
          ? "arguments follow a colon, as in `conv2d: {out_channels: 8, kernel_size: 3}`"
          : suggest_name(known_synonym(bare).value_or(bare), names);
  throw InputError(op.where, kgen::format("unknown op {}; {}", quote(op.name), advice));
}

ir::NodeId lower_op(Chain& chain, const SpecOp& op, size_t place, ir::NodeId previous) {
  const OpDefinition& definition = find_op(op);
  std::vector<std::string> accepted = definition.arguments;
  accepted.insert(accepted.end(), {"as", "input", "inplace"});
  const Arguments args(op, accepted, !definition.arguments.empty());

  const Value* name = args.find("name");
  chain.begin_op(op, name ? read_name(*name, "a layer's name")
                          : kgen::format("{}_{}", definition.name, place));
  const Value* input = args.find("input");
  const ir::NodeId x = input ? chain.labelled(*input, "input") : previous;
  const ir::NodeId result = definition.lower(chain, x, args);
  if (const Value* label = args.find("as")) {
    if (read_name(*label, "a label").empty()) label->fail("a label cannot be empty");
    chain.label(label->text, result);
  }
  return result;
}

std::vector<ir::Output> read_outputs(const Spec& spec, const Chain& chain, ir::NodeId last) {
  if (spec.outputs.empty()) return {{"output", last}};
  std::vector<ir::Output> outputs;
  std::set<std::string> seen;
  for (const Value& label : spec.outputs) {
    outputs.push_back({label.text, chain.labelled(label, "an output")});
    if (!seen.insert(label.text).second) {
      label.fail(kgen::format("output {} is listed twice; keep one", quote(label.text)));
    }
  }
  return outputs;
}

}  // namespace

ir::Graph lower(const Spec& spec, std::optional<ir::Precision> precision) {
  Chain chain(spec);
  ir::NodeId result = 0;
  for (size_t place = 0; place < spec.ops.size(); ++place) {
    result = lower_op(chain, spec.ops[place], place, result);
  }
  std::vector<ir::Output> outputs = read_outputs(spec, chain, result);
  ir::Graph graph = std::move(chain).finish(std::move(outputs), precision.value_or(spec.precision));
  ir::verify(graph, "lowering");
  return graph;
}

}  // namespace kgen::compiler
