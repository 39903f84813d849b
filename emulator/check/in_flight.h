// What the launches of a stream may still be doing while a dependent launch after them runs.
//
// Take launches A, B and C, of which B and C are dependent. Until C waits, B may be running. So may
// A, unless some block of B waited before it let C start. C's wait is for B alone, so A may outlast
// that too if no thread of B ever waited.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace kgen::emulator {

// The names of kernels that use an allocation. One may be empty.
struct Users {
  std::string reader;
  std::string writer;
};

using Footprint = std::map<uint64_t, Users>;  // by the allocation's slot

struct InFlight {
  Footprint until_wait;
  Footprint past_wait;  // a part of that
};

// What a launch did, as far as later ones care.
struct LaunchTrace {
  Footprint footprint;
  bool has_waited = false;
  bool holds_dependents = false;
};

// `before` is empty for a launch that is not dependent.
InFlight in_flight_after(const InFlight& before, const LaunchTrace& launch);

}  // namespace kgen::emulator
