#include "emulator/check/in_flight.h"

namespace kgen::emulator {

InFlight in_flight_after(const InFlight& before, const LaunchTrace& launch) {
  InFlight after{.until_wait = launch.holds_dependents ? before.past_wait : before.until_wait,
                 .past_wait = launch.has_waited ? before.past_wait : before.until_wait};
  for (const auto& [slot, users] : launch.footprint) {
    Users& merged = after.until_wait[slot];
    if (!users.reader.empty()) merged.reader = users.reader;
    if (!users.writer.empty()) merged.writer = users.writer;
  }
  return after;
}

}  // namespace kgen::emulator
