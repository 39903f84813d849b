// The block's mbarrier objects (PTX ISA 9.7.13.15), and the copies that signal them. An actor
// that arrives, expects bytes or starts a copy may be in another block of the cluster.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "emulator/check/order.h"
#include "emulator/machine/warp.h"

namespace kgen::emulator {

struct Mbarrier {
  uint32_t address;
  Agent agent;
  uint32_t phase = 0;  // how many have completed since it was initialised
  Time time = 1;       // of the current phase; goes on counting after another mbarrier.init
  int64_t count = 0;
  int64_t pending = 0;
  int64_t expected_bytes = 0;  // these three are of the current phase
  int64_t issued_bytes = 0;
  int64_t landed_bytes = 0;
  Clock gathering;
  Clock released;

  struct Wait {
    Actor actor;
    Time time;
  };
  Mask waited_warps = 0;  // those that have passed a wait since the last phase completed
  std::array<Wait, kWarpSize> waits;

  uint32_t initializer = 0;  // a warp,
  Time fence_time = 0;       // and its time at the fence.mbarrier_init that followed, if one has

  // The latest copy, and the latest other operation, of each warp of another block.
  struct PeerSignal {
    Actor actor;
    bool is_copy;
    Time actor_time;
    Time phase_time;
  };
  std::vector<PeerSignal> peer_signals;

  Actor last_arrival;
  Actor last_expectation;
  Actor last_copy;
  Time last_copy_time = 0;
  Time observed_time = 0;  // the latest phase whose completion some thread has seen
};

class Mbarriers {
 public:
  explicit Mbarriers(Block& block) : block_(block) {}

  void reset();
  void initialize(const Actor& actor, uint64_t address, uint32_t count);
  // After this, any sign of the warp's progress shows the mbarriers that it has initialised.
  void fence_initializations(const Warp& warp);
  void invalidate(const Mbarrier& barrier);
  Mbarrier& find(const Actor& actor, uint64_t address);

  // Before an arrival and its expect-tx: reports a phase that has had all of its arrivals.
  void prepare_arrival(const Actor& actor, Mbarrier& barrier);
  void expect_bytes(const Actor& actor, Mbarrier& barrier, uint32_t bytes);
  void arrive(const Actor& actor, Mbarrier& barrier, uint32_t count);
  // Whether the phase of this parity is over; if so, the warp learns what it published.
  bool try_pass(const Actor& actor, Mbarrier& barrier, uint32_t parity);

  // A copy signals its barrier as late as it can, which shows up the most bugs: when nothing else
  // can run. Returns the time of the copy on the barrier's agent.
  Time start_copy(const Actor& actor, Mbarrier& barrier, uint32_t bytes);
  bool land_copies();  // returns whether there were any

  void report_wrong_byte_counts();
  void report_unawaited_copies(const Warp& last, const Instruction& exit);
  void report_unawaited_peers(const Warp& last, const Instruction& exit);
  std::string describe_all() const;

 private:
  struct Copy {
    Mbarrier* barrier;
    uint32_t bytes;
  };

  bool is_peer(const Actor& actor) const { return &actor.warp->block != &block_; }
  void check_use(const Actor& actor, const Mbarrier& barrier);
  void note_peer_signal(const Actor& actor, Mbarrier& barrier, bool is_copy);
  bool precedes_exit(const Mbarrier& barrier, const Mbarrier::PeerSignal& signal) const;
  void complete_phase_if_due(Mbarrier& barrier);
  void report_ambiguous_phase(const Mbarrier& barrier, const Actor& waiter, std::string_view how);
  void report_byte_count(const Mbarrier& barrier);

  Block& block_;
  std::deque<Mbarrier> barriers_;
  std::vector<Copy> copies_;
};

}  // namespace kgen::emulator
