// The kinds of fault that a kernel can be reported for.
#pragma once

#include <cstddef>
#include <iterator>
#include <string>

namespace kgen::emulator {

enum class Hazard {
  kSharedRace,
  kGlobalRace,
  kLaunchRace,
  kUninitializedShared,
  kUninitializedGlobal,
  kReadBeforeCompletion,
  kStageReuse,
  kProxyFence,
  kCpAsyncProxyFence,
  kReadProxyFence,
  kWgmmaFence,
  kRegisterInFlight,
  kTransactionCount,
  kAmbiguousPhase,
  kPendingAtExit,
  kPeerExit,
  // A kernel cannot run on after one of these, so they cannot be waived.
  kOutOfBounds,
  kMisaligned,
  kDeadlock,
  kBarrierMisuse,
  kRegisterBudget,
  kIllegalOperand,
  kTrap,
};

// In the order of the enumeration. Clients match on these names.
inline constexpr const char* kHazardNames[] = {"shared-race",
                                               "global-race",
                                               "launch-race",
                                               "uninitialized-shared",
                                               "uninitialized-global",
                                               "read-before-completion",
                                               "stage-reuse",
                                               "proxy-fence",
                                               "cp-async-proxy-fence",
                                               "read-proxy-fence",
                                               "wgmma-fence",
                                               "register-in-flight",
                                               "transaction-count",
                                               "ambiguous-phase",
                                               "pending-at-exit",
                                               "peer-exit",
                                               "out-of-bounds",
                                               "misaligned",
                                               "deadlock",
                                               "barrier-misuse",
                                               "register-budget",
                                               "illegal-operand",
                                               "trap"};
inline constexpr size_t kNumHazards = std::size(kHazardNames);
inline constexpr size_t kNumWaivableHazards = static_cast<size_t>(Hazard::kOutOfBounds);
static_assert(kNumHazards == static_cast<size_t>(Hazard::kTrap) + 1);

inline const char* name_of(Hazard kind) { return kHazardNames[static_cast<size_t>(kind)]; }

enum class Severity { kError, kWarn, kWaive };

// An error is thrown, and ends the launch.
struct Report {
  Hazard kind;
  int ptx_line;
  std::string text;
};

}  // namespace kgen::emulator
