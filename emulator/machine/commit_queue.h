// A warp's cp.async groups, or its bulk groups. Each lane counts its own.
#pragma once

#include <algorithm>
#include <vector>

#include "emulator/check/order.h"
#include "emulator/code/kernel.h"

namespace kgen::emulator {

class CommitQueue {
 public:
  void reset() {
    groups_.clear();
    now_ = 1;
    last_issue_time_ = completed_ = 0;
  }

  // Returns the time of the operation, on this queue's agent.
  Time issue(const Instruction& instruction) {
    last_issue_ = &instruction;
    return last_issue_time_ = now_;
  }

  void commit(Mask lanes) { groups_.push_back({now_++, lanes}); }

  // Completes all but the latest `spared` groups of each lane. Returns the time reached.
  Time wait(Mask lanes, uint64_t spared) {
    for (int lane : Lanes{lanes}) {
      uint64_t later = 0;
      for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
        if (!has_lane(group->lanes, lane) || later++ < spared) continue;
        completed_ = std::max(completed_, group->time);
        group->lanes &= ~kLaneBit[lane];
      }
    }
    std::erase_if(groups_, [](const Group& group) { return group.lanes == 0; });
    return completed_;
  }

  // For an mbarrier that takes over the tracking of everything issued so far.
  Time hand_over() {
    last_issue_time_ = 0;
    return now_++;
  }

  const Instruction* unfinished() const {
    return last_issue_time_ > completed_ ? last_issue_ : nullptr;
  }

 private:
  struct Group {
    Time time;
    Mask lanes;
  };

  std::vector<Group> groups_;
  Time now_ = 1;
  Time completed_ = 0;
  Time last_issue_time_ = 0;
  const Instruction* last_issue_ = nullptr;
};

}  // namespace kgen::emulator
