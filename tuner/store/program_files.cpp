#include "tuner/store/program_files.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "codegen/kernel/storage.h"
#include "ir/print.h"
#include "runtime/program/program_file.h"
#include "support/error.h"
#include "tuner/check/draw.h"

namespace kgen::tuner {
namespace {

using runtime::Program;

using Interface = std::map<std::string, std::tuple<runtime::Shape, ElementType, MemoryFormat>>;

// A program's inputs and weights, and its outputs.
std::pair<Interface, Interface> tensors_of(const Program& program, int64_t batch) {
  Interface taken, made;
  for (const auto* tensors : {&program.inputs, &program.weights, &program.outputs}) {
    for (const runtime::TensorInfo& tensor : *tensors) {
      (tensors == &program.outputs ? made : taken)[tensor.name] = {program.shape_at(tensor, batch),
                                                                   tensor.type, tensor.format()};
    }
  }
  return {taken, made};
}

std::string summary(const Program& program) {
  const auto show = [](const runtime::TensorInfo& tensor) {
    return tensor.name + runtime::shape_text(tensor.shape) +
           (tensor.type != ElementType::kFp32 ? kgen::format(" {}", name_of(tensor.type)) : "") +
           (tensor.format() == MemoryFormat::kChannelsLast ? " channels_last" : "");
  };
  return kgen::format("{} ({}, {}, from {} to {})", program.name, program.architecture,
                      program.precision, join(program.inputs, ", ", show),
                      join(program.outputs, ", ", show));
}

}  // namespace

bool fits(const Program& program, const ir::Graph& graph) {
  if (program.fixed_batch ? graph.batch != program.batch : graph.batch > program.max_batch) {
    return false;
  }
  return tensors_of(program, graph.batch) == tensors_of(codegen::interface_of(graph), graph.batch);
}

Tuned take_from_file(const std::filesystem::path& file, const Workload& workload,
                     const Device& device) {
  const ir::Graph& graph = workload.graph;
  std::vector<Program> programs = runtime::read_program_file(file);
  const std::string all = join(programs, "; ", summary);
  const int capability = device.target.compute_capability;
  std::erase_if(programs, [&](const Program& program) {
    return !fits(program, graph) || !runtime::runs_on(program.architecture, capability);
  });
  if (programs.empty()) {
    throw InputError(kgen::format(
        "{} has no program for sm_{} with the inputs, weights and outputs of {}; it has {}",
        file.string(), capability, workload.spec.name, all));
  }

  const auto nearness = [&](const Program& program) {
    const bool is_enough = program.batch >= graph.batch;  // as libkgen chooses among batches
    return std::tuple(program.name == workload.spec.name,
                      program.precision == ir::name_of(graph.precision), is_enough,
                      is_enough ? -program.batch : program.batch, program.architecture);
  };
  std::sort(programs.begin(), programs.end(),
            [&](const Program& a, const Program& b) { return nearness(a) > nearness(b); });
  if (programs.size() > 1 && nearness(programs[0]) == nearness(programs[1])) {
    throw InputError(kgen::format("{} has several programs that fit {}: {}; export one by itself",
                                  file.string(), workload.spec.name, all));
  }
  programs.front().evidence.reset();
  return {std::move(programs.front()),
          {.variant = kVariantFromFile,
           .priced_for = device.target,
           .floor_ms = floor_ms(graph, device.target)}};
}

ir::Graph at_precision_of(const Program& program, ir::Graph graph) {
  using enum ir::Precision;
  constexpr ir::Precision kByLooseness[] = {kFp32, kTf32, kFp16, kBf16};
  ir::Precision loosest = kFp32;
  for (const ir::Precision precision : kByLooseness) {
    if (precision == graph.precision || ir::name_of(precision) == program.precision)
      loosest = precision;
  }
  graph.precision = loosest;
  return graph;
}

}  // namespace kgen::tuner
