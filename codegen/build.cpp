#include "codegen/build.h"

#include <llvm/ADT/STLExtras.h>

#include <limits>
#include <map>

#include "codegen/base/index_range.h"
#include "codegen/device/headers.h"
#include "codegen/fusion/emit.h"
#include "codegen/kernel/kernel_writer.h"
#include "codegen/merge_binds.h"
#include "codegen/nvrtc/compile.h"
#include "codegen/nvrtc/library.h"
#include "hardware/cost_model.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "support/error.h"

namespace kgen::codegen {
namespace {

using MapOps = std::map<std::string_view, const ir::MapOp*>;

std::string map_functions(const MapOps& maps, bool fast_math) {
  Code code;
  code.open("struct op");
  for (const auto& [name, op] : maps) emit_map_function(code, *op, fast_math);
  code.close(";\n");
  return code.text();
}

// A translation unit in the making. Each kernel with a tile has one to itself, so that variants
// share the compilation of the kernels that they have in common.
struct Unit {
  std::string name;
  bool has_tile = false;
  std::vector<std::string_view> source_headers;
  bool fast_math = false;
  MapOps maps;
  Code kernels;

  std::string source() const {
    std::vector<std::string_view> headers = {"math", "memory", "reduce", "filter"};
    llvm::append_range(headers, source_headers);
    return device_headers(headers) + map_functions(maps, fast_math) + kernels.text();
  }
};

// Gives bind launches, in their order, the earliest stages in which they can run.
class Stages {
 public:
  // `written` has the start of each allocation that the launch writes.
  int add(const runtime::Launch& launch, const std::vector<runtime::Pointer>& written) {
    for (const runtime::Pointer& start : written) ready_.try_emplace(start.offset_bytes.fixed, 0);
    int stage = 0;
    for_each_pointer(launch, [&](const runtime::Pointer& pointer) {
      if (pointer.space != runtime::Space::kPacked) return;
      stage = std::max(stage, std::prev(ready_.upper_bound(pointer.offset_bytes.fixed))->second);
    });
    for (const runtime::Pointer& start : written) ready_[start.offset_bytes.fixed] = stage + 1;
    return stage;
  }

 private:
  std::map<int64_t, int> ready_;  // the first stage that can read an allocation, by its start
};

// A variant's program, all but what the compiler adds.
class Assembler {
 public:
  explicit Assembler(const Variant& variant)
      : plan_(*variant.plan), schedule_(*variant.schedule), storage_(plan_, schedule_, program) {
    const ir::Graph& graph = plan_.graph;
    program.max_batch = max_batch(graph.batch);
    for (size_t i = 0; i < plan_.bind_kernels.size(); ++i) {
      const std::string name = kernel_name(graph, plan_.bind_kernels[i], i, /*at_bind_time=*/true);
      program.bind_launches.push_back(add(i, name, true));
    }
    for (const KernelSummary& summary : variant.kernels) {
      if (summary.packs) continue;
      program.launches.push_back(add(summary.number, summary.name, false));
      program.launches.back().product = summary.product;
    }
    for (runtime::Launch& launch : program.launches) {
      if (hardware::has_dependent_launch(variant.gpu)) launch.awaits_earlier = true;
    }
  }

  runtime::Program program;
  std::vector<Unit> units;

 private:
  runtime::Launch add(size_t number, const std::string& name, bool at_bind_time) {
    const auto& kernels = at_bind_time ? plan_.bind_kernels : plan_.kernels;
    const auto& schedule = at_bind_time ? schedule_.bind_kernels : schedule_.kernels;
    const ir::Kernel& kernel = kernels[number];
    const ScheduledKernel& scheduled = schedule[number];
    const SourceTraits source = scheduled.source->traits();
    const std::string unit_name = source.has_tile() ? name : at_bind_time ? "bind" : "plain";
    auto unit = llvm::find_if(units, [&](const Unit& other) { return other.name == unit_name; });
    if (unit == units.end())
      unit = units.insert(unit, {unit_name, source.has_tile(), source.headers});

    MapOps maps;
    const auto writer_of = [&](size_t i) {
      for (const ir::NodeId id : kernels[i].nodes) {
        if (const auto* map = plan_.graph[id].as<ir::Map>()) maps[map->op->name] = map->op;
      }
      if (const Layout& layout = schedule[i].layout; layout.is_batched())
        program.max_batch = std::min(program.max_batch, layout.most_samples());
      return KernelWriter{plan_.graph,  kernels[i], schedule[i],  name,
                          at_bind_time, storage_,   unit->kernels};
    };
    KernelWriter writer = writer_of(number);
    std::optional<KernelWriter> prologue;
    if (source.has_prologue) writer.prologue = &prologue.emplace(writer_of(number - 1));
    unit->fast_math = writer.fast_math();
    unit->maps.insert(maps.begin(), maps.end());
    const size_t start = unit->kernels.text().size();
    auto [pack, launch] = scheduled.source->write(writer);
    const std::string text = unit->kernels.text().substr(start);

    launch.module = static_cast<int>(unit - units.begin());
    if (pack) {
      pack->module = launch.module;
      if (!kernel.packs_at_launch) {
        pack->bind_code = {
            as_block_function(text, *pack),
            stages_.add(*pack, {std::get<runtime::Pointer>(pack->arguments.back())})};
      }
      (kernel.packs_at_launch ? program.launches : program.bind_launches).push_back(*pack);
      if (const int64_t blocks = pack->grid.work_items.per_sample; blocks > 0) {
        program.max_batch = std::min(program.max_batch, kMaxPosition / blocks);
      }
    }
    if (at_bind_time) {
      std::vector<runtime::Pointer> written;
      for (const Store& store : scheduled.epilogue.stores)
        written.push_back(storage_.home(store.access.tensor));
      launch.bind_code = {map_functions(maps, writer.fast_math()) + as_block_function(text, launch),
                          stages_.add(launch, written)};
    }
    return launch;
  }

  const ir::Plan& plan_;
  const Schedule& schedule_;
  Storage storage_;
  Stages stages_;
};

void note_registers(std::vector<runtime::Launch>& launches, const nvrtc::Compiled& compiled) {
  for (runtime::Launch& launch : launches) {
    for (const nvrtc::KernelResources& kernel : compiled.kernels) {
      if (kernel.name == launch.kernel) launch.registers = kernel.registers;
    }
  }
}

}  // namespace

std::vector<SourceFile> generate_sources(const Variant& variant) {
  const Assembler assembler(variant);
  std::vector<SourceFile> files;
  for (const Unit& unit : assembler.units) files.push_back({unit.name, unit.source()});
  return files;
}

Build build_program(const Variant& variant) {
  const int capability = variant.gpu.compute_capability;
  Assembler assembler(variant);
  runtime::Program& program = assembler.program;
  if (program.batch > program.max_batch) {
    throw InputError(variant.plan->graph.origins.at(0).where,
                     kgen::format("the batch is {}, and above {} a kernel would need 2^31 blocks; "
                                  "use a smaller batch",
                                  program.batch, program.max_batch));
  }
  program.architecture = nvrtc::architecture_name(capability);
  // Cubins run on all drivers of a major version.
  program.min_driver_version = 1000 * nvrtc::library().major;
  for (const Unit& unit : assembler.units) {
    const nvrtc::Compiled& compiled = nvrtc::compile(unit.name, unit.source(), capability);
    // A plain kernel is the last resort, so it is kept even where it is slow.
    if (const auto why = nvrtc::why_rejected(compiled); why && unit.has_tile) {
      return {.rejection = *why};
    }
    program.modules.push_back({unit.name, compiled.cubin, compiled.ptx});
    note_registers(program.bind_launches, compiled);
    note_registers(program.launches, compiled);
  }
  const std::optional<std::string> defect = runtime::find_defect(program);
  KGEN_CHECK(!defect, "variant {} gave a bad program: {}", variant.name, *defect);
  return {.program = std::move(program)};
}

}  // namespace kgen::codegen
