#include "emulator/machine/block.h"

#include <algorithm>
#include <utility>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/machine/cluster.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

constexpr uint32_t kTrackedReads = 1 << 14;

// A shared address in a peer has the peer's rank, plus one, in these bits.
constexpr int kPeerShift = 24;
constexpr uint64_t kPeerBits = uint64_t{0xf} << kPeerShift;

uint32_t bit_of(Hazard kind) { return uint32_t{1} << static_cast<int>(kind); }

}  // namespace

Block::Block(Cluster& cluster, uint32_t rank)
    : cluster(cluster),
      rank(rank),
      barriers(*this),
      mbarriers(*this),
      shared_checker(*this),
      launch_checker(*this) {}

void Block::attach(Launch& launch) {
  const LaunchConfig& config = launch.config();
  launch_ = &launch;
  kernel_ = config.kernel;
  settings_ = &config.settings;
  checks_ = settings_->checks;
  counts_ = settings_->counters;
  num_warps_ = ceil_div(config.block_threads(), kWarpSize);
  while (warps_.size() < num_warps_) warps_.push_back(std::make_unique<Warp>(*this, warps_.size()));
  shared_end_ = kSharedBase + config.shared_bytes();
  shared_.resize(ceil_div(shared_end_, sizeof(Row)));
  recent_regions_ = {};
  warned_.assign(kernel_->code.size(), 0);
  tracked_reads_left = kTrackedReads;
}

void Block::start(const Dim3& position) {
  index_ = index_in(launch_->config().grid, position);
  position_ = position;
  clock_ = 0;
  postponed_.clear();
  spare_registers = 0;
  has_read_global_flag = is_ordered_with_other_blocks = false;
  std::fill(shared() + kSharedBase, shared() + shared_end_, kGarbage);
  order.reset(num_warps_, rank, cluster.size());
  barriers.reset();
  mbarriers.reset();
  meter.reset();
  launch_checker.reset();
  if (checks_) shared_checker.reset();
  for (uint32_t i = 0; i < num_warps_; ++i) warps_[i]->start();
  num_live_warps_ = num_warps_;
}

uint64_t Block::address_in(const Block& owner, uint64_t address) const {
  return (address & ~kPeerBits) | (&owner == this ? 0 : uint64_t{owner.rank + 1} << kPeerShift);
}

Block* Block::peer_at(uint64_t address) const {
  const uint64_t peer = (address >> kPeerShift) - 1;
  return peer < cluster.size() && peer != rank ? &cluster.block(peer) : nullptr;
}

void Block::note_progress() { cluster.note_progress(); }

void Block::retire(Warp& warp, const Instruction& exit) {
  --num_live_warps_;
  note_progress();
  barriers.note_exit();
  cluster.barrier.note_exit(warp);
  if (!checks_) return;
  const Warp::Products& products = warp.products;
  for (const Instruction* unfinished :
       {warp.copies.unfinished(), warp.bulk_stores.unfinished(),
        products.last_group > products.completed ? products.last_issue : nullptr}) {
    if (!unfinished || !wants(Hazard::kPendingAtExit, exit)) continue;
    report(Hazard::kPendingAtExit, "a warp ends without waiting for its asynchronous work",
           {warp.party(-1, "exits", exit), warp.party(-1, "issued this", *unfinished)});
  }
  if (num_live_warps_ != 0) return;
  mbarriers.report_unawaited_peers(warp, exit);
  mbarriers.report_unawaited_copies(warp, exit);
  launch_->note_waits(launch_checker);
}

Region* Block::region_near(uint64_t address) {
  Region*& recent = recent_regions_[slot_of(address) % recent_regions_.size()];
  if (!recent || recent->slot != slot_of(address)) recent = launch_->region_near(address);
  return recent;
}

bool Block::wants(Hazard kind, const Instruction& where) const {
  return settings_->severity(kind) != Severity::kWaive &&
         !(warned_[kernel_->index_of(where)] & bit_of(kind));
}

Report Block::compose(Hazard kind, std::string_view summary,
                      const std::vector<Party>& parties) const {
  std::string text = concat(name_of(kind), " in ", kernel_->name, ", block (", position_[0], ", ",
                            position_[1], ", ", position_[2], ")", in_rank(), ": ", summary);
  for (const Party& party : parties) {
    text += concat("\n  ", party.action);
    if (party.where) text += concat("\n", kernel_->describe(*party.where, "    "));
  }
  return {kind, kernel_->origins[kernel_->index_of(*parties[0].where)].ptx_line, std::move(text)};
}

std::string Block::in_rank() const { return cluster.size() > 1 ? concat(" in rank ", rank) : ""; }

void Block::report(Hazard kind, std::string_view summary, const std::vector<Party>& parties) {
  if (!wants(kind, *parties[0].where)) return;
  warned_[kernel_->index_of(*parties[0].where)] |= bit_of(kind);
  deliver(compose(kind, summary, parties));
}

void Block::fail(Hazard kind, std::string_view summary, const std::vector<Party>& parties) {
  deliver_postponed();  // garbage that was read is the likely cause
  throw compose(kind, summary, parties);
}

void Block::report_later(Hazard kind, std::string_view summary, const std::vector<Party>& parties) {
  postponed_.push_back(compose(kind, summary, parties));
}

bool Block::wants_later(Hazard kind, const Instruction& where) const {
  return wants(kind, where) && std::ranges::count(postponed_, kind, &Report::kind) == 0;
}

void Block::deliver(Report report) {
  if (settings_->severity(report.kind) == Severity::kError) throw report;
  launch_->warn(std::move(report));
}

void Block::deliver_postponed() {
  for (Report& report : std::exchange(postponed_, {})) deliver(std::move(report));
}

}  // namespace kgen::emulator
