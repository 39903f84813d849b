#include "tuner/store/linking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "codegen/kernel/storage.h"
#include "runtime/program/arena.h"
#include "runtime/program/link.h"
#include "support/hash.h"

namespace kgen::tuner {
namespace {

using codegen::interface_of;
using runtime::Pointer;

constexpr size_t kMostSegmentsInName = 3;
constexpr const char* kDigestPrefix = "segments-";

// Gives each tensor that passes between steps a place in the workspace, until its last reader has
// run.
runtime::Affine place_passed_tensors(const compiler::Segments& segments,
                                     std::map<ir::NodeId, Pointer>& homes) {
  const ir::Graph& model = segments.model;
  std::map<ir::NodeId, size_t> last_use;
  for (size_t i = 0; i < segments.steps.size(); ++i) {
    for (const ir::NodeId id : segments.steps[i].inputs) last_use[id] = i;
    for (const compiler::Step::Result& result : segments.steps[i].results)
      last_use[result.node] = i;
  }

  runtime::Workspace<ir::NodeId> workspace(runtime::kArenaAlignmentBytes);
  for (size_t i = 0; i < segments.steps.size(); ++i) {
    for (const auto& [id, output, part] : segments.steps[i].results) {
      if (output && !workspace.contains(id)) homes.try_emplace(id, Pointer::output(*output));
      if (homes.contains(id)) continue;
      const bool scales = model[id].batch_axis.has_value();
      workspace.add(id, ir::bytes_of(model[id]) / (scales ? model.batch : 1), scales, i,
                    last_use[id]);
    }
  }
  return workspace.finish(homes);
}

runtime::Linkage wire(const compiler::Segments& segments) {
  const ir::Graph& graph = segments.model;
  std::map<ir::NodeId, Pointer> homes;
  int inputs = 0, weights = 0;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is<ir::Input>()) homes[id] = Pointer::input(inputs++);
    if (graph[id].is<ir::Weight>()) homes[id] = Pointer::weight(weights++);
  }
  runtime::Linkage linkage{.passed_bytes = place_passed_tensors(segments, homes)};
  for (const compiler::Step& step : segments.steps) {
    runtime::Step& wired = linkage.steps.emplace_back(runtime::Step{step.layer, step.segment});
    for (const ir::NodeId id : step.inputs) wired.inputs.push_back(homes.at(id));
    for (const ir::NodeId id : step.weights) wired.weights.push_back(homes.at(id));
    for (const auto& [id, output, part] : step.results) {
      wired.outputs.push_back(output ? Pointer::output(*output) : homes.at(id));
    }
  }
  return linkage;
}

std::string variant_name(const std::vector<Tuned>& parts) {
  const auto name_of = [](const Tuned& part) { return part.record.variant; };
  if (std::ranges::count(parts, "plain", name_of) == std::ssize(parts)) return "plain";
  const std::string all = join(parts, std::string(1, kVariantSeparator), name_of);
  if (parts.size() <= kMostSegmentsInName) return all;
  return kgen::format("{}{:.8}", kDigestPrefix, fingerprint(all));
}

Record link_records(const Tuned& frame, std::vector<Tuned> parts) {
  Record whole{.variant = variant_name(parts),
               .priced_for = frame.record.priced_for,
               .floor_ms = frame.record.floor_ms,
               .segments = frame.record.segments,
               .is_from_cache = true};
  for (const runtime::Step& step : frame.program.linkage.value().steps) {
    const Record& part = parts[step.segment].record;
    whole.estimated_ms +=
        estimate_in_model_ms(part.estimated_ms, step.segment,
                             whole.segments.at(step.segment).layers.size(), whole.priced_for);
    for (const auto& [name, value] : part.parameters) {
      whole.parameters.emplace_back(step.layer + "/" + name, value);
    }
  }
  const auto nearness_to_failing = [](const Tuned& part) {
    const Check& check = part.record.check;
    return part.record.is_checked() ? check.error / check.tolerance : HUGE_VAL;
  };
  whole.check = std::ranges::max_element(parts, {}, nearness_to_failing)->record.check;
  whole.check.is_of_segment = true;
  for (size_t i = 0; i < parts.size(); ++i) {
    Record& part = parts[i].record;
    whole.chosen_by_hand |= part.chosen_by_hand;
    whole.is_from_cache &= part.is_from_cache;
    whole.unix_time_s = std::max(whole.unix_time_s, part.unix_time_s);
    whole.segments.at(i).tuning = std::move(part);
  }
  return whole;
}

bool take_names(std::vector<runtime::TensorInfo>& tensors,
                const std::vector<runtime::TensorInfo>& named) {
  if (tensors.size() != named.size()) return false;
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].name = named[i].name;
  return std::ranges::equal(tensors, named, [](const auto& a, const auto& b) {
    return a.shape == b.shape && a.type == b.type && a.format() == b.format();
  });
}

}  // namespace

Tuned outline(const ir::Graph& graph, const compiler::Segments& segments,
              const hardware::Gpu& gpu) {
  Tuned frame{interface_of(graph), {.priced_for = gpu, .floor_ms = floor_ms(graph, gpu)}};
  if (!segments.is_single()) frame.program.linkage = wire(segments);
  for (const compiler::Segment& segment : segments.distinct) {
    frame.record.segments.push_back({segment.layers, workload_key(segment)});
  }
  return frame;
}

Tuned link(const Tuned& frame, std::vector<Tuned> parts) {
  if (!frame.program.linkage) {
    parts.front().record.segments = frame.record.segments;
    return std::move(parts.front());
  }
  std::vector<runtime::Program> programs;
  programs.reserve(parts.size());
  for (Tuned& part : parts) programs.push_back(std::move(part.program));
  return {runtime::link(frame.program, programs), link_records(frame, std::move(parts))};
}

std::vector<Tuned> parts_of(const Tuned& whole) {
  if (!whole.program.linkage) return {whole};
  std::vector<Tuned> parts;
  for (runtime::Program& program : runtime::unlink(whole.program)) {
    parts.push_back({std::move(program), whole.record.of_segment(parts.size())});
  }
  return parts;
}

std::optional<std::vector<runtime::Program>> programs_of(const runtime::Program& whole,
                                                         const compiler::Segments& segments) {
  if (segments.is_single()) return std::vector{whole};
  if (!whole.linkage || !std::ranges::equal(whole.linkage->steps, segments.steps, {},
                                            &runtime::Step::segment, &compiler::Step::segment)) {
    return std::nullopt;
  }
  std::vector<runtime::Program> programs = runtime::unlink(whole);
  for (size_t i = 0; i < programs.size(); ++i) {
    if (!take_names(programs[i], segments.distinct[i].graph)) return std::nullopt;
  }
  return programs;
}

bool take_names(runtime::Program& program, const ir::Graph& graph) {
  const runtime::Program named = interface_of(graph);
  return take_names(program.inputs, named.inputs) && take_names(program.weights, named.weights) &&
         take_names(program.outputs, named.outputs);
}

std::vector<std::string> kernel_names(const runtime::Program& program) {
  std::vector<std::string> names;
  for (const runtime::Launch& launch : program.launches) names.push_back(launch.kernel);
  if (!program.linkage) return names;
  auto name = names.begin();
  for (const runtime::Step* step : runtime::steps_of_launches(*program.linkage)) {
    (name++)->insert(0, step->layer + "/");
  }
  return names;
}

bool is_digest(const std::string& variant) { return variant.starts_with(kDigestPrefix); }

}  // namespace kgen::tuner
