#include "emulator/machine/cluster.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

constexpr int kBranchesPerTurn = 256;
constexpr uint64_t kRoundsPerLanding = 64;  // for threads that poll without ever blocking
constexpr int kMaxFruitlessTimeouts = 16;

// One party for each instruction at which warps of a stalled block wait.
std::vector<Party> waiting_warps(Block& block) {
  std::vector<Party> parties;
  for (uint32_t i = 0; i < block.num_warps(); ++i) {
    const Warp& warp = block.warp(i);
    for (const Warp::Path& path : warp.paths()) {
      if (path.at->role == Role::kRegisterRequest) {
        block.fail(Hazard::kRegisterBudget,
                   concat("the block starts with ", block.launch().config().registers,
                          " registers a thread, and other warps give up too few"),
                   {warp.party(-1, "waits for ever for more", *path.at)});
      }
      const std::string who =
          path.lanes == warp.live_lanes() ? concat(i) : concat(i, " (lanes ", Hex{path.lanes}, ")");
      const auto same = std::find_if(parties.begin(), parties.end(),
                                     [&](const Party& party) { return party.where == path.at; });
      if (same == parties.end()) {
        parties.push_back({concat("waiting here", block.in_rank(), ": warp ", who), path.at});
      } else {
        same->action += concat(", ", who);
      }
    }
  }
  return parties;
}

}  // namespace

void Cluster::attach(Launch& launch) {
  launch_ = &launch;
  size_ = launch.config().cluster_blocks();
  seed_ = launch.config().settings.seed;
  while (blocks_.size() < size_) blocks_.push_back(std::make_unique<Block>(*this, blocks_.size()));
  for (const auto& block : blocks()) block->attach(launch);
  num_warps_ = size_ * block(0).num_warps();
}

void Cluster::run(uint64_t index) {
  random_ = scramble(seed_) ^ index;
  fruitless_timeouts_ = 0;
  barrier.reset(num_warps_);
  for (const auto& block : blocks()) block->start(launch_->config().block_in(index, block->rank));

  for (uint64_t round = 1; is_running(); ++round) {
    if (!run_round(false)) break_stall();
    for (const auto& block : blocks()) {
      if (round % kRoundsPerLanding == 0 || by_chance(4)) block->mbarriers.land_copies();
    }
    launch_->poll(*this);
  }
  for (const auto& block : blocks()) block->deliver_postponed();
}

bool Cluster::by_chance(uint32_t odds) {
  return seed_ && (random_ = scramble(random_)) % odds == 0;
}

bool Cluster::is_running() const {
  return std::ranges::any_of(blocks(), [](const auto& block) { return block->num_live_warps(); });
}

// Gives each block a round. Under a seed any may go first, and the others may miss theirs.
bool Cluster::run_round(bool may_overtake) {
  if (size_ == 1) return run_warps(block(0), may_overtake);
  const uint32_t first = seed_ ? (random_ = scramble(random_)) % size_ : 0;
  bool moved = false;
  for (uint32_t i = 0; i < size_; ++i) {
    moved |= run_warps(block((first + i) % size_), may_overtake);
    if (moved && !may_overtake && by_chance(2)) break;
  }
  return moved;
}

// Gives each warp a turn. Under a seed the order and lengths vary, and a round may end early.
bool Cluster::run_warps(const Block& block, bool may_overtake) {
  std::array<uint8_t, kWarpSize> sequence;
  std::iota(sequence.begin(), sequence.end(), 0);
  bool moved = false;
  for (uint32_t i = 0; i < block.num_warps(); ++i) {
    int branches = kBranchesPerTurn;
    if (seed_) {
      random_ = scramble(random_);
      std::swap(sequence[i], sequence[i + random_ % (block.num_warps() - i)]);
      branches >>= (random_ >> 32) % 9;
    }
    Warp& next = block.warp(sequence[i]);
    if (next.live_lanes()) moved |= next.take_turn(branches, may_overtake);
    if (moved && !may_overtake && by_chance(3)) break;
  }
  return moved;
}

bool Cluster::land_copies() {
  bool landed = false;
  for (const auto& block : blocks()) landed |= block->mbarriers.land_copies();
  return landed;
}

void Cluster::time_out_waits(Mask lanes) {
  for (const auto& block : blocks()) {
    for (uint32_t i = 0; i < block->num_warps(); ++i) block->warp(i).timing_out = lanes;
  }
}

// Nothing can run. In turn: copies complete, lanes overtake those that wait, and waits time out.
void Cluster::break_stall() {
  if (land_copies() || run_round(true)) return;
  if (++fruitless_timeouts_ > kMaxFruitlessTimeouts) fail_stalled();
  time_out_waits(kAllLanes);
  run_round(true);
  time_out_waits(0);
}

void Cluster::fail_stalled() {
  const Block* first_stalled = nullptr;
  std::vector<Party> parties;
  std::string barriers;
  for (const auto& block : blocks()) {
    if (block->num_live_warps() == 0) continue;
    if (!first_stalled) first_stalled = block.get();
    block->mbarriers.report_wrong_byte_counts();
    for (Party& party : waiting_warps(*block)) parties.push_back(std::move(party));
    barriers += block->mbarriers.describe_all();
  }
  Report report = first_stalled->compose(Hazard::kDeadlock, "no thread can go on", parties);
  report.text += barriers;
  throw report;
}

}  // namespace kgen::emulator
