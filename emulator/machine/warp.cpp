#include "emulator/machine/warp.h"

#include <algorithm>
#include <utility>

#include "emulator/base/text.h"
#include "emulator/machine/block.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {

Warp::Warp(Block& block, uint32_t index) : block(block), index(index), order_(block.order) {}

void Warp::start() {
  const Kernel& kernel = block.kernel();
  if (registers_.size() < kernel.register_rows) registers_.resize(kernel.register_rows);
  banks_[0] = reinterpret_cast<std::byte*>(registers_.data());
  banks_[1] = reinterpret_cast<std::byte*>(const_cast<Row*>(kernel.constants.data()));
  local_.resize(local_stride(kernel.local_bytes) * kWarpSize / sizeof(Row));
  std::fill_n(local(), local_.size() * sizeof(Row), kGarbage);

  const uint32_t threads = block.launch().config().block_threads() - index * kWarpSize;
  live_ = threads >= kWarpSize ? kAllLanes : (Mask{1} << threads) - 1;
  paths_.assign({{kernel.code.data(), live_}});
  for (const SpecialRegister& special : kernel.special_registers) fill(special);

  warp_barrier = block_barrier = cluster_barrier = {};
  cluster_phase = 0;
  counted_at_barrier = is_polling = false;
  barrier_votes = timing_out = 0;
  copies.reset();
  bulk_stores.reset();
  products = {};
  product_registers.reset(kernel.product_rows);
  register_limit = block.launch().config().registers;
}

void Warp::fill(const SpecialRegister& special) {
  const LaunchConfig& config = block.launch().config();
  uint32_t* lanes = row<uint32_t>(special.operand);
  const auto each = [&](auto value) {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) lanes[lane] = value(lane);
  };
  const auto all = [&](uint64_t value) { std::fill_n(lanes, kWarpSize, value); };
  switch (special.what) {
    case Special::kThread:
      if (special.axis == 0 && config.block[0] % kWarpSize == 0) {
        const uint32_t first = index * kWarpSize % config.block[0];
        return each([&](uint32_t lane) { return first + lane; });
      }
      return each([&](uint32_t lane) {
        return position_in(config.block, index * kWarpSize + lane)[special.axis];
      });
    case Special::kBlockExtent: return all(config.block[special.axis]);
    case Special::kBlock: return all(block.position()[special.axis]);
    case Special::kGridExtent: return all(config.grid[special.axis]);
    case Special::kLane: return each([](uint32_t lane) { return lane; });
    case Special::kWarp: return all(index);
    case Special::kSm: return all(block.index() % block.settings().num_sms);
    case Special::kNumSms: return all(block.settings().num_sms);
    case Special::kLanesEqual: return each([](uint32_t lane) { return 1u << lane; });
    case Special::kLanesBelow: return each([](uint32_t lane) { return (1u << lane) - 1; });
    case Special::kLanesUpTo: return each([](uint32_t lane) { return (2u << lane) - 1; });
    case Special::kLanesAbove: return each([](uint32_t lane) { return ~1u << lane; });
    case Special::kLanesFrom: return each([](uint32_t lane) { return ~0u << lane; });
    case Special::kDynamicSharedBytes: return all(config.dynamic_shared_bytes);
    case Special::kCluster:
      return all(block.position()[special.axis] / config.cluster[special.axis]);
    case Special::kGridClusters: return all(config.grid_in_clusters()[special.axis]);
    case Special::kBlockInCluster:
      return all(position_in(config.cluster, block.rank)[special.axis]);
    case Special::kClusterExtent: return all(config.cluster[special.axis]);
    case Special::kRank: return all(block.rank);
    case Special::kNumRanks: return all(config.cluster_blocks());
    case Special::kIsExplicitCluster:
      return set_predicate(special.operand, config.has_explicit_cluster ? kAllLanes : 0, kAllLanes);
  }
}

std::string Warp::thread_name(int lane) const {
  return concat("thread ", index * kWarpSize + lane, " (warp ", index, ")");
}

Party Warp::party(int lane, std::string_view action, const Instruction& where) const {
  const std::string who = lane < 0 ? concat("warp ", index) : thread_name(lane);
  return {concat(who, block.in_rank(), " ", action), &where};
}

bool Warp::take_turn(int branches, bool may_overtake) {
  branches_left_ = branches;
  bool moved = false;
  // A lane that spins must not starve the one it is waiting for.
  size_t next = std::exchange(is_polling, false) && !paths_.empty() ? paths_.size() - 1 : 0;
  bool is_out_of_order = next != 0;
  while (next < paths_.size() && branches_left_ > 0) {
    const Path path = paths_[next];
    paths_.erase(paths_.begin() + next);
    const uint32_t rank_limit = next < paths_.size() ? paths_[next].at->rank : UINT32_MAX;
    const bool ran = block.observes() ? run<true>(path, rank_limit) : run<false>(path, rank_limit);
    moved |= ran;
    if (std::exchange(is_out_of_order, false) || ran) {
      next = 0;
    } else if (path.at->role == Role::kMbarrierWait && !may_overtake) {
      break;
    } else {
      ++next;
    }
  }
  if (branches_left_ > 0) is_polling = false;
  return moved;
}

// Runs one path, which is not in `paths_`, until it waits, splits, or may meet another.
template <bool kObserved>
bool Warp::run(Path path, uint32_t rank_limit) {
  const Kernel& kernel = block.kernel();
  const Instruction* at = path.at;
  const Mask lanes = path.lanes;
  for (bool moved = false;; moved = true) {
    if (at->rank >= rank_limit) {
      add_path(at, lanes);
      return moved;
    }
    const Instruction& instruction = *at++;
    const Mask active = instruction.is_guarded ? lanes & predicate(instruction.guard) : lanes;
    const Mask waiting = active && instruction.flow == Flow::kNext
                             ? instruction.handler(*this, instruction, active)
                             : kDone;
    if (kObserved && (active & ~waiting || !active)) {
      block.meter.count_issue(instruction, active);
      if (instruction.touches_product_registers && active && block.checks()) {
        product_registers.check_use(*this, instruction);
      }
    }
    if (waiting) {
      add_path(&instruction, waiting);
      add_path(at, lanes & ~waiting);
      return moved || waiting != lanes;
    }
    if (instruction.flow == Flow::kNext || !active) continue;

    --branches_left_;
    if (instruction.flow == Flow::kBranch) {
      const Instruction* target = &kernel.code[instruction.target];
      if (active == lanes && paths_.empty() && branches_left_ > 0) {
        at = target;
        continue;
      }
      add_path(target, active);
    } else if (instruction.flow == Flow::kIndexedBranch) {
      const std::vector<uint32_t>& table = kernel.branch_tables[instruction.target];
      for (int lane : Lanes{active}) {
        const uint32_t choice = word(instruction.operands[0], lane);
        if (choice >= table.size()) {
          block.fail(Hazard::kIllegalOperand, concat("a table of ", table.size(), " branches"),
                     {party(lane, concat("takes branch ", choice), instruction)});
        }
        add_path(&kernel.code[table[choice]], kLaneBit[lane]);
      }
    } else if ((live_ &= ~active) == 0) {
      block.retire(*this, instruction);
    }
    add_path(at, lanes & ~active);
    return true;
  }
}

void Warp::add_path(const Instruction* at, Mask lanes) {
  if (!lanes) return;
  auto place = paths_.begin();
  while (place != paths_.end() && place->at->rank < at->rank) ++place;
  if (place != paths_.end() && place->at == at) {
    place->lanes |= lanes;
  } else {
    paths_.insert(place, {at, lanes});
  }
}

}  // namespace kgen::emulator
