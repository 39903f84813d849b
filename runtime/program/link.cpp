#include "runtime/program/link.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "support/error.h"

namespace kgen::runtime {
namespace {

// Where each tensor and arena of a step starts in the linked program.
struct Relocation {
  const Step& step;
  Affine workspace_start;
  int64_t packed_start;

  Pointer start_of(const Pointer& pointer) const {
    if (pointer.space == Space::kWorkspace) return Pointer::workspace(workspace_start);
    if (pointer.space == Space::kPacked) return Pointer::packed(packed_start);
    const std::vector<Pointer>& places = pointer.space == Space::kInput    ? step.inputs
                                         : pointer.space == Space::kWeight ? step.weights
                                                                           : step.outputs;
    if (pointer.index < 0 || pointer.index >= std::ssize(places)) {
      throw InputError("a launch takes a tensor that its step does not have");
    }
    return places[pointer.index];
  }

  Pointer operator()(const Pointer& pointer) const {
    Pointer moved = start_of(pointer);
    moved.offset_bytes = {
        Affine{moved.offset_bytes.fixed, 1}.at(pointer.offset_bytes.fixed),
        Affine{moved.offset_bytes.per_sample, 1}.at(pointer.offset_bytes.per_sample)};
    return moved;
  }
};

// A program's modules, each held once.
class Modules {
 public:
  explicit Modules(std::vector<Module>& modules) : modules_(modules) {}

  // `module` must outlive this.
  int add(const Module& module, const std::string& name) {
    const auto [found, is_new] = indices_.try_emplace({module.cubin, module.ptx}, modules_.size());
    if (is_new) modules_.push_back({name, module.cubin, module.ptx});
    return found->second;
  }

 private:
  std::vector<Module>& modules_;
  std::map<std::pair<std::string_view, std::string_view>, int> indices_;
};

void append_launches(std::vector<Launch>& list, std::span<const Launch> launches,
                     const auto& new_pointer, const auto& module_index) {
  for (Launch launch : launches) {
    launch.module = module_index(launch.module);
    for_each_pointer(launch, [&](Pointer& pointer) { pointer = new_pointer(pointer); });
    list.push_back(std::move(launch));
  }
}

std::vector<Pointer> pointers_of(const Program& program) {
  std::vector<Pointer> pointers;
  for (const auto* launches : {&program.bind_launches, &program.launches}) {
    for (const Launch& launch : *launches) {
      for_each_pointer(launch, [&](const Pointer& pointer) { pointers.push_back(pointer); });
    }
  }
  return pointers;
}

// Those members that a linked program and its segments have in common.
Program blank_like(const Program& model) {
  return {.name = model.name,
          .architecture = model.architecture,
          .precision = model.precision,
          .min_driver_version = model.min_driver_version,
          .batch = model.batch,
          .fixed_batch = model.fixed_batch};
}

}  // namespace

Program link(const Program& frame, std::span<const Program> segments) {
  Program whole = blank_like(segments.front());
  whole.name = frame.name;
  whole.fixed_batch = frame.fixed_batch;
  whole.inputs = frame.inputs;
  whole.weights = frame.weights;
  whole.outputs = frame.outputs;
  Linkage& linkage = whole.linkage.emplace(frame.linkage.value());
  linkage.segments.clear();

  Affine scratch;
  for (const Program& segment : segments) {
    KGEN_CHECK(segment.packed_bytes % kArenaAlignmentBytes == 0, "a packed arena ends unaligned");
    linkage.segments.push_back({segment.inputs, segment.weights, segment.outputs, segment.max_batch,
                                segment.workspace_bytes, segment.packed_bytes,
                                static_cast<int>(segment.bind_launches.size()),
                                static_cast<int>(segment.launches.size()), pointers_of(segment)});
    whole.max_batch = std::min(whole.max_batch, segment.max_batch);
    scratch = {std::max(scratch.fixed, segment.workspace_bytes.fixed),
               std::max(scratch.per_sample, segment.workspace_bytes.per_sample)};
  }
  whole.workspace_bytes = {linkage.passed_bytes.fixed + scratch.fixed,
                           linkage.passed_bytes.per_sample + scratch.per_sample};

  Modules modules(whole.modules);
  for (const Step& step : linkage.steps) {
    const Program& segment = segments[step.segment];
    const Relocation relocation{step, linkage.passed_bytes, whole.packed_bytes};
    const auto module_index = [&](int index) {
      const Module& module = segment.modules[index];
      return modules.add(module, module_prefix(step.segment) + module.name);
    };
    append_launches(whole.bind_launches, segment.bind_launches, relocation, module_index);
    append_launches(whole.launches, segment.launches, relocation, module_index);
    whole.packed_bytes += segment.packed_bytes;
  }
  const std::optional<std::string> defect = find_defect(whole);
  KGEN_CHECK(!defect, "linking {} gave a bad program: {}", whole.name, *defect);
  return whole;
}

std::vector<Program> unlink(const Program& linked) {
  const Linkage& linkage = linked.linkage.value();
  std::vector<Program> segments(linkage.segments.size());
  std::span<const Launch> bind_launches = linked.bind_launches, launches = linked.launches;
  int64_t packed_start = 0;
  for (const Step& step : linkage.steps) {
    const LinkedSegment& part = linkage.segments[step.segment];
    if (Program& segment = segments[step.segment]; segment.launches.empty()) {
      segment = blank_like(linked);
      std::tie(segment.inputs, segment.weights, segment.outputs) =
          std::tie(part.inputs, part.weights, part.outputs);
      segment.max_batch = part.max_batch;
      segment.workspace_bytes = part.workspace_bytes;
      segment.packed_bytes = part.packed_bytes;

      // Steps may share a tensor, so a linked pointer does not say which of a step's it is.
      const Relocation relocation{step, linkage.passed_bytes, packed_start};
      auto own = part.pointers.begin();
      const auto back = [&](const Pointer& pointer) {
        if (own == part.pointers.end() || relocation(*own) != pointer) {
          throw InputError("a launch takes a tensor that its step does not have");
        }
        return *own++;
      };
      Modules modules(segment.modules);
      const auto module_index = [&](int index) {
        const Module& module = linked.modules[index];
        return modules.add(module, module.name.substr(module.name.find('/') + 1));
      };
      append_launches(segment.bind_launches, bind_launches.first(part.bind_launch_count), back,
                      module_index);
      append_launches(segment.launches, launches.first(part.launch_count), back, module_index);
      if (const auto defect = find_defect(segment)) {
        throw InputError(kgen::format("layer {} of {}: {}", step.layer, linked.name, *defect));
      }
    }
    bind_launches = bind_launches.subspan(part.bind_launch_count);
    launches = launches.subspan(part.launch_count);
    packed_start += part.packed_bytes;
  }
  return segments;
}

std::string module_prefix(size_t segment) { return kgen::format("segment_{}/", segment); }

std::vector<const Step*> steps_of_launches(const Linkage& linkage) {
  std::vector<const Step*> steps;
  for (const Step& step : linkage.steps) {
    steps.insert(steps.end(), linkage.segments[step.segment].launch_count, &step);
  }
  return steps;
}

}  // namespace kgen::runtime
