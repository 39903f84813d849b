// What one launch asks of a GPU. These are counts; cost_model.h turns them into times.
#pragma once

#include <cstdint>
#include <vector>

namespace kgen::hardware {

inline constexpr int kWavefrontBytes = 128;  // shared memory and L1 are one pipe, this wide
inline constexpr int kSectorBytes = 32;      // the unit of the L2 and of DRAM

// Bytes that a launch reads again, once `distance_bytes` of data have passed through the L2.
struct Reread {
  double bytes = 0;
  double distance_bytes = 0;

  bool operator==(const Reread&) const = default;
};

// Totals over the chip, at the graph's batch.
struct Work {
  double tensor_macs = 0;  // TF32 multiply-adds, those with padding too
  double wavefronts = 0;
  double special_results = 0;
  double issue_slots = 0;  // warp instructions
  double l2_bytes = 0;
  double dram_bytes = 0;  // each tensor once
  std::vector<Reread> rereads;

  // What can make the tensor cores wait.
  double wgmmas = 0;   // each takes an interval to issue, however narrow it is
  double refills = 0;  // the round trips that follow one another, given the stages in flight
  double exposed_issue_slots = 0;  // those of an epilogue that no other team's products hide
  double exposed_special_results = 0;

  int64_t pieces = 1;  // the equal, indivisible pieces in which the SMs share the load
  int group = 1;       // SMs take them in groups of this many, and those left over stay idle

  bool is_dependent = false;  // its launch overlaps the kernel before it

  // Of a kernel that is launched several times, each time's own work. The rest is then their sum.
  std::vector<Work> passes;

  Work& operator+=(const Work& other);  // over the same pieces
  Work operator*(double share) const;   // that share of its pieces
  bool operator==(const Work&) const = default;
};

// Those members that are plain sums.
struct Count {
  const char* name;
  double Work::* value;
};
inline constexpr Count kCounts[] = {{"tensor_macs", &Work::tensor_macs},
                                    {"wavefronts", &Work::wavefronts},
                                    {"special_results", &Work::special_results},
                                    {"issue_slots", &Work::issue_slots},
                                    {"l2_bytes", &Work::l2_bytes},
                                    {"dram_bytes", &Work::dram_bytes},
                                    {"wgmmas", &Work::wgmmas},
                                    {"refills", &Work::refills},
                                    {"exposed_issue_slots", &Work::exposed_issue_slots},
                                    {"exposed_special_results", &Work::exposed_special_results}};

}  // namespace kgen::hardware
