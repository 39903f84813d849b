#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "support/error.h"

namespace kgen::cli {

using namespace std::chrono_literals;

Console::Console() : is_terminal_(isatty(STDERR_FILENO)) {}

Console::~Console() { erase_progress(); }

void Console::erase_progress() {
  if (shows_progress_) std::fputs("\r\033[K", stderr);
  shows_progress_ = false;
}

void Console::note(const std::string& message) {
  erase_progress();
  std::fprintf(stderr, "kgen: %s\n", message.c_str());
}

void Console::warn(const std::string& message) { note("warning: " + message); }

std::string Console::time_left(int64_t done, int64_t total) const {
  std::optional<double> left_s = limit_s_;
  if (done > 0) {
    const double spent_s = std::chrono::duration<double>(Clock::now() - activity_start_).count();
    left_s = std::min(left_s.value_or(HUGE_VAL), spent_s * (total - done) / done);
  }
  if (!left_s || *left_s < 1) return "";
  return kgen::format(", {} {:.0f} s left", done > 0 ? "about" : "at most", *left_s);
}

void Console::advance(const std::string& activity, int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  const bool is_new = activity != activity_;
  activity_ = activity;
  if (is_new) activity_start_ = now;
  const std::string left = total > 0 ? time_left(done, total) : "";
  limit_s_.reset();
  const bool is_due = now - last_shown_ >= (is_terminal_ ? 100ms : 5000ms);
  // A quick command leaves nothing in a log.
  if (!is_due && !(is_new && (is_terminal_ || now - start_ >= 1s))) return;
  last_shown_ = now;

  const std::string line =
      kgen::format("[{} s] {}{}", (now - start_) / 1s, activity,
                   total > 0 ? kgen::format(": {} of {}{}", done, total, left) : std::string());
  if (!is_terminal_) return note(line);
  // With wrapping off, a line that is too long still stays one line.
  std::fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", line.c_str());
  shows_progress_ = true;
}

void Console::print(const std::string& text) {
  erase_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw MachineError(kgen::format("could not write the result: {}", std::strerror(errno)));
  }
}

}  // namespace kgen::cli
