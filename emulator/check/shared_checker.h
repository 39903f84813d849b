// Finds races in shared memory. Each word remembers its last write, and each agent's last read.
//
// An access of under four bytes splits its word, until all of it is next written: the word's cell
// then stands for its low half, and a second cell for its high half.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "emulator/check/order.h"
#include "emulator/machine/access.h"
#include "emulator/machine/warp.h"

namespace kgen::emulator {

class SharedChecker {
 public:
  // One access, in eight bytes. All zero for none.
  struct Stamp {
    uint64_t time : 27;
    uint64_t agent : 10;
    uint64_t lane : 6;   // or kSeveralLanes
    uint64_t bytes : 4;  // a bit for each byte of the word
    uint64_t instruction : 17;
  };

  // An operation that an agent other than the warp carries out, some time after it is issued. The
  // agent is this block's, even if a peer issues it.
  struct Async {
    Actor issuer;
    Agent agent;
    Time time;
  };

  explicit SharedChecker(Block& block) : block_(block) {}

  void reset();

  void access(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
              Mask unchanged);
  // `pieces` are the addresses of runs of `bytes`, a multiple of 4.
  void async_access(const Async& operation, Direction direction, std::span<const uint32_t> pieces,
                    uint32_t bytes);
  void initialize_mbarrier(const Actor& actor, uint32_t address);
  void use_mbarrier(const Actor& actor, uint32_t address);

 private:
  static constexpr uint64_t kSeveralLanes = kWarpSize;
  static constexpr size_t kReaderSlots = 64;

  // The access being checked. It remembers the last earlier access that was found harmless, since
  // neighbouring words mostly have the same history.
  struct Visit {
    Actor actor;
    Stamp stamp;
    AgentKind kind;
    Direction direction;
    bool leaves_value_unchanged = false;
    uint64_t harmless_write = ~uint64_t{0};
    uint64_t harmless_read = ~uint64_t{0};
  };

  bool is_own(const Actor& actor, Agent agent) const;  // whether it is the actor's warp
  Visit begin_visit(const Actor& actor, Agent agent, Time time, Direction direction) const;
  Stamp* reads_of(Agent agent);
  uint32_t high_cell(uint32_t word) const { return num_words_ + word; }
  uint32_t address_of(uint32_t cell) const {
    return cell < num_words_ ? 4 * cell : 4 * (cell - num_words_) + 2;
  }
  void split(uint32_t word);
  void read_cell(Visit& visit, Stamp* reads, uint32_t cell);
  void write_cell(Visit& visit, uint32_t cell);
  void read_word(Visit& visit, Stamp* reads, uint32_t word);
  bool read_quad_again(const Visit& visit, Stamp* reads, uint32_t word);
  void write_word(Visit& visit, uint32_t word);
  // Whether the verdict holds for all lanes and bytes of the visit.
  bool compare(const Visit& visit, Stamp earlier, Direction earlier_direction, uint32_t cell);
  void check_proxy(const Visit& visit, Stamp earlier, Direction earlier_direction, uint32_t cell);
  void report_race(const Visit& visit, Stamp earlier, Direction earlier_direction, uint32_t cell);
  void report_unwritten(const Visit& visit, uint32_t cell);
  Party party(Stamp stamp, std::string_view verb) const;
  const Instruction* instruction_of(Stamp stamp) const;

  Block& block_;
  uint32_t num_words_ = 0;
  std::vector<uint8_t> is_split_;  // for each word
  // For each cell. Those of the high halves are added when a block first needs one.
  std::vector<Stamp> writes_;
  std::vector<uint64_t> readers_;  // the slots that have read it since its write
  std::array<std::vector<Stamp>, kReaderSlots> reads_;
};

}  // namespace kgen::emulator
