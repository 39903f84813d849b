#include "tuner/profile/profile.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "codegen/base/arithmetic.h"
#include "ir/cost.h"
#include "support/error.h"
#include "tuner/base/segment_work.h"
#include "tuner/check/emulation.h"
#include "tuner/check/large/block_runner.h"
#include "tuner/check/large/reduced.h"
#include "tuner/check/large/sampled_check.h"
#include "tuner/check/runner.h"
#include "tuner/store/linking.h"

namespace kgen::tuner {
namespace {

using codegen::ceil_div;
using hardware::Gpu;
using hardware::kSectorBytes;
using hardware::kSmPipes;
using hardware::Pipe;
using hardware::PipeLoads;
using enum hardware::Pipe;

// The unit of the emulator's `tensor_cycles`.
constexpr double kMacsPerCount = 1024;

// So few that a persistent kernel has the same blocks at both batches, and only its tiles differ.
constexpr int kSampleSmCount = 8;

// A sample batch is raised no further than to this much work.
constexpr double kCheapFlops = 2e9;
constexpr double kCheapBytes = 5e7;

using BlockLoads = std::vector<PipeLoads>;  // of one launch, by block

PipeLoads loads_of(const KgenEmulatorCounters& counters) {
  PipeLoads loads;
  loads[kTensor] = counters.tensor_cycles * kMacsPerCount;
  loads[kShared] = counters.shared_wavefronts;
  loads[kSpecial] = counters.special_results;
  loads[kIssue] = counters.issue_slots;
  loads[kL2] = kSectorBytes * (counters.l2_sectors_read + counters.l2_sectors_written);
  loads[kDram] = kSectorBytes * (counters.dram_sectors_read + counters.dram_sectors_written);
  return loads;
}

// What the emulator counted in a launch, whose passes it has recorded from number `first` on.
BlockLoads counted_blocks(const KgenEmulator& emulator, const runtime::Launch& launch,
                          size_t first) {
  BlockLoads blocks;
  while (emulator.block_counters(first, blocks.size())) {
    PipeLoads loads{};
    for (int pass = 0; pass < launch.passes.value_or(1); ++pass) {
      std::ranges::transform(loads, loads_of(*emulator.block_counters(first + pass, blocks.size())),
                             loads.begin(), std::plus());
    }
    blocks.push_back(loads);
  }
  KGEN_CHECK(!blocks.empty(), "{} was not counted", launch.kernel);
  return blocks;
}

// One for each of the program's launches, at the graph's batch.
std::vector<BlockLoads> count(const ir::Graph& graph, const runtime::Program& program, int sm_count,
                              Progress& progress) {
  const std::string activity = kgen::format("counting at batch {}", graph.batch);
  progress.advance(activity, 0, 0);
  const Emulation emulation(
      program,
      {{"sms", std::to_string(sm_count)}, {"counters", "1"}, {"checks", "0"}, {"seed", "0"}},
      progress.counter(activity));
  const KgenEmulator& emulator = emulation.emulator();
  Operands operands(emulation.context(), program, draw_tensors(graph));
  const Runner runner(program, operands);
  emulator.clear_launches();  // those that packed the weights
  runner.launch();

  std::vector<BlockLoads> launches;
  size_t first = 0;
  for (const runtime::Launch& launch : program.launches) {
    launches.push_back(counted_blocks(emulator, launch, first));
    first += launch.passes.value_or(1);
  }
  emulator.clear_launches();
  return launches;
}

// Over the blocks `first`, `first + stride`...
double sum(const BlockLoads& blocks, Pipe pipe, size_t first = 0, size_t stride = 1) {
  double total = 0;
  for (size_t block = first; block < blocks.size(); block += stride) total += blocks[block][pipe];
  return total;
}

// How a launch's work is dealt out.
struct Deal {
  int64_t groups;
  int64_t turns;

  Deal(const runtime::Grid& grid, int64_t batch, int sm_count)
      : groups(grid.blocks(batch, sm_count) / grid.blocks_per_group), turns(grid.turns(batch)) {}
};

struct Cost {
  double per_group = 0;
  double per_turn = 0;

  double of(int64_t groups, int64_t turns) const { return per_group * groups + per_turn * turns; }
};

// One launch, counted at a batch and at twice that.
class Extrapolation {
 public:
  Extrapolation(const runtime::Grid& grid, int64_t batch, const BlockLoads& once,
                const BlockLoads& twice)
      : grid_(grid), batch_(batch), once_(once), twice_(twice) {}

  PipeLoads at(int64_t batch, int sm_count) const {
    const Deal deal(grid_, batch, sm_count);
    PipeLoads loads;
    for (const Pipe pipe : kSmPipes) loads[pipe] = load_on_busiest_sm(pipe, deal, sm_count);
    loads[kL2] = fit(kL2).of(deal.groups, deal.turns);
    // Distinct sectors follow the tensors' sizes, whatever the tiles are.
    const double bytes = sum(once_, kDram);
    const double bytes_per_sample = (sum(twice_, kDram) - bytes) / batch_;
    loads[kDram] = bytes + bytes_per_sample * (batch - batch_);
    return loads;
  }

 private:
  // Solves load = per_group * groups + per_turn * turns at the two batches.
  Cost fit(Pipe pipe, size_t first = 0, size_t stride = 1) const {
    const Deal a(grid_, batch_, kSampleSmCount);
    const Deal b(grid_, 2 * batch_, kSampleSmCount);
    const double load_a = sum(once_, pipe, first, stride);
    const double load_b = sum(twice_, pipe, first, stride);
    const double determinant = a.groups * b.turns - b.groups * a.turns;
    // Unless the turns grow faster than the groups, the two costs cannot be told apart.
    if (determinant <= 0) return {.per_turn = load_b / b.turns};
    return {.per_group = (load_a * b.turns - load_b * a.turns) / determinant,
            .per_turn = (load_b * a.groups - load_a * b.groups) / determinant};
  }

  double load_on_busiest_sm(Pipe pipe, const Deal& deal, int sm_count) const {
    const int width = grid_.blocks_per_group;
    if (!grid_.persistent) {
      const int64_t blocks = deal.groups * width;
      const double per_block = fit(pipe).of(deal.groups, deal.turns) / blocks;
      return per_block * ceil_div(blocks, sm_count);
    }
    // Each block has an SM to itself, and the blocks of a group need not have equal shares.
    double busiest = 0;
    for (int member = 0; member < width; ++member) {
      busiest =
          std::max(busiest, fit(pipe, member, width).of(1, ceil_div(deal.turns, deal.groups)));
    }
    return busiest;
  }

  const runtime::Grid& grid_;
  int64_t batch_;
  const BlockLoads& once_;
  const BlockLoads& twice_;
};

// A turn that is only partly filled costs less than the others. So this is the smallest batch that
// fills every launch's turns and keeps every SM busy, as far as that is cheap.
int64_t sample_batch(const ir::Graph& graph, const runtime::Program& program) {
  std::set<int64_t> turn_sizes;
  int64_t batch = 1;
  for (const runtime::Launch& launch : program.launches) {
    if (launch.grid.work_items.per_sample == 0) continue;
    const int64_t items = launch.grid.items_per_group;
    turn_sizes.insert(items / std::gcd(items, launch.grid.work_items.per_sample));
    // Tensor cores form a whole tile's products in any case, so filling it costs little.
    if (on_tensor_cores(launch.product)) batch = std::max(batch, launch.grid.samples_per_turn());
  }
  const auto is_cheap = [&](int64_t samples) {
    const ir::Graph larger = ir::with_batch(graph, samples);
    return ir::useful_flops(larger) <= kCheapFlops && ir::least_dram_bytes(larger) <= kCheapBytes;
  };
  for (const int64_t samples : turn_sizes) {
    if (is_cheap(std::lcm(batch, samples))) batch = std::lcm(batch, samples);
  }
  // What a persistent block pays once, such as its weights, shows only if both batches have the
  // same blocks, and some take a second turn.
  const auto is_too_small = [&](const runtime::Launch& launch) {
    const Deal deal(launch.grid, 2 * batch, kSampleSmCount);
    return launch.grid.persistent && launch.grid.work_items.per_sample > 0 &&
           (deal.turns <= deal.groups ||
            Deal(launch.grid, batch, kSampleSmCount).groups < deal.groups);
  };
  while (std::ranges::any_of(program.launches, is_too_small) && is_cheap(2 * batch)) batch *= 2;
  return batch;
}

// One block of each kind, and the number of blocks that it stands for. A block is last along an
// axis, where it may be ragged, or else it is like the middle one.
std::map<uint64_t, int64_t> representatives(const std::vector<codegen::BlockDigit>& digits) {
  std::map<uint64_t, int64_t> blocks = {{0, 1}};
  for (const auto& [weight, extent, is_uneven] : digits) {
    std::map<uint64_t, int64_t> longer;
    for (const auto& [block, count] : blocks) {
      longer[block + weight * ((extent - 1) / 2)] = count * (extent - 1);
      for (int64_t i = 0; is_uneven && i < extent; ++i) longer[block + weight * i] = count;
      longer[block + weight * (extent - 1)] = count;
    }
    blocks = std::move(longer);
  }
  return blocks;
}

// A launch's loads but for DRAM, from the blocks that stand for all.
PipeLoads count_sampled(const runtime::Launch& launch, int64_t batch, int sm_count,
                        const codegen::Footprint& footprint, BlockRunner& runner) {
  std::map<uint64_t, int64_t> blocks;
  for (const auto& [tile, count] : representatives(footprint.digits))
    blocks[footprint.block_of(tile)] = count;
  std::vector<uint64_t> numbers;
  for (const auto& [block, count] : blocks) numbers.push_back(block);
  if (launch.grid.persistent) numbers.push_back(runner.idle_block(launch.kernel));
  const KgenEmulator& emulator = runner.emulator();
  emulator.clear_launches();
  runner.run(launch.kernel, numbers);
  const BlockLoads counted = counted_blocks(emulator, launch, 0);

  // A persistent block pays for its start once, and not with each tile.
  const PipeLoads start = launch.grid.persistent ? counted.back() : PipeLoads{};
  const int64_t tiles = runner.block_count(launch.kernel);
  const int64_t grid_blocks = launch.grid.blocks(batch, sm_count);
  const int64_t busy_sms = launch.grid.persistent ? grid_blocks : sm_count;
  const auto tiles_load = [&](Pipe pipe) {
    double total = 0;
    for (size_t i = 0; i < blocks.size(); ++i) {
      total += (counted[i][pipe] - start[pipe]) * blocks.at(numbers[i]);
    }
    return total;
  };
  PipeLoads loads{};
  for (const Pipe pipe : kSmPipes) {
    loads[pipe] = start[pipe] + tiles_load(pipe) / tiles * ceil_div(tiles, busy_sms);
  }
  loads[kL2] = start[kL2] * grid_blocks + tiles_load(kL2);
  emulator.clear_launches();
  return loads;
}

KernelProfile kernel_profile(const runtime::Launch& launch, const PipeLoads& loads,
                             const Gpu& gpu) {
  return {launch.kernel, launch.product, loads, price(loads, gpu)};
}

}  // namespace

double Profile::counted_ms() const {
  double total_ms = 0;
  for (const KernelProfile& kernel : kernels) total_ms += kernel.pipes.busiest_ms();
  return total_ms;
}

double Profile::dram_bytes() const {
  double bytes = 0;
  for (const KernelProfile& kernel : kernels) bytes += kernel.loads[kDram];
  return bytes;
}

Profile profile_whole_batch(const ir::Graph& graph, const runtime::Program& program, const Gpu& gpu,
                            Progress& progress) {
  const std::vector<BlockLoads> launches = count(graph, program, gpu.sm_count, progress);
  Profile result{.counted_batches = {graph.batch}};
  for (size_t i = 0; i < launches.size(); ++i) {
    PipeLoads loads{};
    for (const Pipe pipe : {kDram, kL2}) loads[pipe] = sum(launches[i], pipe);
    for (const Pipe pipe : kSmPipes) {
      for (int sm = 0; sm < gpu.sm_count; ++sm) {
        loads[pipe] = std::max(loads[pipe], sum(launches[i], pipe, sm, gpu.sm_count));
      }
    }
    result.kernels.push_back(kernel_profile(program.launches[i], loads, gpu));
  }
  return result;
}

Profile profile(const ir::Graph& graph, const runtime::Program& program, const Gpu& gpu,
                Progress& progress) {
  const int64_t batch = graph.fixed_batch ? graph.batch : sample_batch(graph, program);
  if (graph.batch <= 3 * batch) return profile_whole_batch(graph, program, gpu, progress);

  const auto once = count(ir::with_batch(graph, batch), program, kSampleSmCount, progress);
  const auto twice = count(ir::with_batch(graph, 2 * batch), program, kSampleSmCount, progress);
  Profile result{.counted_batches = {batch, 2 * batch}};
  for (size_t i = 0; i < program.launches.size(); ++i) {
    const runtime::Launch& launch = program.launches[i];
    const Extrapolation extrapolation(launch.grid, batch, once[i], twice[i]);
    result.kernels.push_back(
        kernel_profile(launch, extrapolation.at(graph.batch, gpu.sm_count), gpu));
  }
  return result;
}

Profile profile_sampled(const ir::Graph& graph, const codegen::Variant& variant,
                        const runtime::Program& program, const Gpu& gpu, Progress& progress) {
  progress.advance("compiling a reduced shape", 0, 0);
  const Reduced reduced = reduce(graph, variant);
  const auto whole = count(reduced.graph, reduced.program, kSampleSmCount, progress);

  progress.advance("counting sampled blocks", 0, 0);
  BlockRunner runner(program, {{"counters", "1"}, {"checks", "0"}, {"seed", "0"}});
  Profile result{.counted_batches = {graph.batch}, .large = LargeCount{reduced.shapes_text()}};
  const auto add_launch = [&](const codegen::Footprint& footprint) {
    const size_t i = result.kernels.size();
    PipeLoads loads =
        count_sampled(program.launches[i], graph.batch, gpu.sm_count, footprint, runner);
    // Which sectors are distinct shows only in a whole launch. They grow as its tensors do.
    loads[kDram] = sum(whole[i], kDram) * variant.kernels[i].work.dram_bytes /
                   reduced.variant.kernels[i].work.dram_bytes;
    result.kernels.push_back(kernel_profile(program.launches[i], loads, gpu));
    result.large->blocks += runner.block_count(footprint.name);
    result.large->blocks_run += std::ssize(representatives(footprint.digits));
  };
  for (const codegen::Footprint& footprint : codegen::footprints(variant)) {
    if (footprint.at_bind_time) continue;
    draw_operands(variant.plan->graph, footprint, runner);
    if (const std::string& pack = footprint.pack_name; footprint.kernel->packs_at_launch)
      add_launch({.name = pack, .digits = {{.extent = runner.block_count(pack)}}});
    if (!footprint.is_prologue) add_launch(footprint);
  }
  return result;
}

Profile join_profiles(const std::vector<Profile>& parts, const compiler::Segments& segments,
                      const runtime::Program& whole) {
  if (segments.is_single()) return parts.front();
  Profile result;
  const std::vector<std::string> names = kernel_names(whole);
  for (const compiler::Step& step : segments.steps) {
    for (KernelProfile kernel : parts[step.segment].kernels) {
      kernel.name = names.at(result.kernels.size());
      result.kernels.push_back(std::move(kernel));
    }
  }
  std::set<int64_t> batches;
  for (const Profile& part : parts) {
    batches.insert(part.counted_batches.begin(), part.counted_batches.end());
    if (!part.large) continue;
    LargeCount& large = result.large ? *result.large : result.large.emplace();
    large.reduced_shapes += (large.blocks > 0 ? "; " : "") + part.large->reduced_shapes;
    large.blocks += part.large->blocks;
    large.blocks_run += part.large->blocks_run;
  }
  result.counted_batches.assign(batches.begin(), batches.end());
  return result;
}

Profile profile(const Choice& choice, const Setup& setup) {
  const compiler::Segments& segments = choice.segments;
  const std::vector<runtime::Program> programs = programs_of(choice.program, segments).value();
  std::vector<Profile> parts;
  for_segments(segments, every_segment(segments), setup, [&](size_t i, const Setup& own) {
    const ir::Graph& graph = segments.distinct[i].graph;
    const Gpu& gpu = own.device.target;
    parts.push_back(is_large(graph, programs[i])
                        ? profile_sampled(graph, choice.variant(i), programs[i], gpu, own.progress)
                        : profile(graph, programs[i], gpu, own.progress));
  });
  return join_profiles(parts, segments, choice.program);
}

}  // namespace kgen::tuner
