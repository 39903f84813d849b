#include "codegen/kernel/storage.h"

#include <algorithm>

#include "codegen/base/arithmetic.h"
#include "ir/print.h"
#include "ir/strides.h"
#include "runtime/program/arena.h"

namespace kgen::codegen {
namespace {

using runtime::Pointer;

constexpr int64_t kTensorAlignmentBytes = 128;  // a cache line

// The tensors that a kernel writes, with the bytes of one sample of each.
std::map<Tensor, int64_t> written(const ir::Graph& graph, const ir::Kernel& kernel,
                                  const ScheduledKernel& scheduled) {
  std::map<Tensor, int64_t> sizes;
  if (kernel.packs_at_launch) {
    sizes[{.node = kernel.root(), .packed_for = &kernel}] =
        filter_count(graph, graph[kernel.root()]).at(1) *
        scheduled.source->packed_floats(graph, kernel) * kFloatBytes;
  }
  for (const ir::NodeId id : kernel.stores) {
    sizes[{id}] = ir::sample_span(graph, id) * kgen::element_bytes(graph[id].type);
  }
  for (const auto& [owner, slots] : slot_counts(graph, kernel, scheduled.layout)) {
    sizes[{owner, true}] = sample_partials_bytes(graph, owner, slots);
  }
  return sizes;
}

runtime::TensorInfo tensor_info(const std::string& name, const ir::Node& node,
                                MemoryFormat format) {
  const runtime::Shape shape(node.shape.begin(), node.shape.end());
  return {.name = name,
          .type = node.type,
          .shape = shape,
          .strides = strides_in(format, shape),
          .batch_axis = node.batch_axis};
}

}  // namespace

runtime::Program interface_of(const ir::Graph& graph) {
  runtime::Program program{.precision = std::string(ir::name_of(graph.precision)),
                           .batch = graph.batch};
  if (const auto& fixed = graph.fixed_batch) program.fixed_batch = {fixed->reason, fixed->origin};
  for (const ir::Node& node : graph.nodes) {
    if (const std::string* name = node.tensor_name()) {
      (node.is<ir::Input>() ? program.inputs : program.weights)
          .push_back(tensor_info(*name, node, ir::format_of(node)));
    }
  }
  for (const auto& [name, id, format, margins] : graph.outputs) {
    ir::Node whole = graph[id];
    if (margins) whole.shape = margins->around(whole.shape);
    program.outputs.push_back(tensor_info(name, whole, format));
    if (margins)
      program.outputs.back().window = {margins->axis, margins->before,
                                       graph[id].shape[margins->axis]};
  }
  return program;
}

Storage::Storage(const ir::Plan& plan, const Schedule& schedule, runtime::Program& program)
    : program_(program) {
  declare_tensors(plan.graph);
  for (size_t i = 0; i < plan.bind_kernels.size(); ++i) {
    for (const auto& [tensor, bytes] :
         written(plan.graph, plan.bind_kernels[i], schedule.bind_kernels[i])) {
      homes_[tensor] = allocate_packed(bytes);
    }
  }
  for (const auto& [tensor, pointers] : outputs_) homes_.emplace(tensor, pointers.front());
  allocate_workspace(plan, schedule);
}

void Storage::declare_tensors(const ir::Graph& graph) {
  program_ = interface_of(graph);
  int inputs = 0, weights = 0, outputs = 0;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is<ir::Input>()) homes_[{id}] = Pointer::input(inputs++);
    if (graph[id].is<ir::Weight>()) homes_[{id}] = Pointer::weight(weights++);
  }
  for (const ir::Output& output : graph.outputs) {
    outputs_[{ir::storage_of(graph, output.node)}].push_back(Pointer::output(outputs++));
  }
}

void Storage::allocate_workspace(const ir::Plan& plan, const Schedule& schedule) {
  std::map<Tensor, size_t> last_reader;
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    for (const ir::NodeId id : plan.kernels[i].loads)
      last_reader[{id}] = i + schedule.is_prologue(i);
    for (const Value& value : schedule.kernels[i].epilogue.values) {
      if (value.access.tensor.is_partials) last_reader[value.access.tensor] = i;
    }
  }

  runtime::Workspace<Tensor> workspace(kTensorAlignmentBytes);
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    for (const auto& [tensor, bytes] : written(plan.graph, plan.kernels[i], schedule.kernels[i])) {
      if (homes_.contains(tensor)) continue;
      const size_t last = std::max(i + schedule.is_prologue(i), last_reader[tensor]);
      const ir::Node& node = plan.graph[tensor.node];
      const bool scales = tensor.packed_for ? filter_count(plan.graph, node).per_sample > 0
                                            : node.batch_axis.has_value();
      workspace.add(tensor, bytes, scales, i, last);
    }
  }
  program_.workspace_bytes = workspace.finish(homes_);
}

std::vector<Pointer> Storage::destinations(const Tensor& tensor, bool at_bind_time) const {
  const auto outputs = outputs_.find(tensor);
  if (at_bind_time || outputs == outputs_.end()) return {home(tensor)};
  return outputs->second;
}

Pointer Storage::allocate_packed(int64_t bytes) {
  const Pointer pointer = Pointer::packed(program_.packed_bytes);
  program_.packed_bytes += round_up(bytes, runtime::kArenaAlignmentBytes);
  return pointer;
}

}  // namespace kgen::codegen
