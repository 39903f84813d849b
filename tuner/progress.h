// How long work tells the user what is happening.
#pragma once

#include <cstdint>
#include <string>

namespace kgen::tuner {

// Calls come from any thread, but one at a time. This base class says nothing.
class Progress {
 public:
  virtual ~Progress() = default;

  virtual void note(const std::string& /*message*/) {}
  virtual void warn(const std::string& /*message*/) {}
  // `done` of the `total` parts of an activity are behind us; a total of 0 is unknown.
  virtual void advance(const std::string& /*activity*/, int64_t /*done*/, int64_t /*total*/) {}
  // The activity that is counted next ends within this time, however far it has come.
  virtual void limit_time(double /*seconds*/) {}

  // A listener that passes its counts on to `advance`.
  auto counter(const std::string& activity) {
    return [this, activity](int64_t done, int64_t total) { advance(activity, done, total); };
  }
};

}  // namespace kgen::tuner
