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

std::string table(const Rows& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on without widening its column.
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += kgen::format("  {:{}}", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string time_text(double ms) {
  if (ms < 1e-4) return kgen::format("{:.2g} ms", ms);
  const int decimals = std::max(0, 2 - static_cast<int>(std::floor(std::log10(ms))));
  return kgen::format("{:.{}f} ms", ms, decimals);
}

std::string bytes_text(double bytes) {
  constexpr const char* kUnits[] = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1000;
  return kgen::format("{:.3g} {}", bytes, kUnits[unit]);
}

}  // namespace kgen::cli
