// Lays out tensors that live from one launch to a later one, and reuses their memory afterwards.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kgen::runtime {

// First fit among the spans that are still live.
class Arena {
 public:
  explicit Arena(int64_t alignment_bytes) : alignment_bytes_(alignment_bytes) {}

  // Gives the offset. Calls come in the order of `first_use`. Without uses, all live at once.
  int64_t allocate(int64_t bytes, size_t first_use = 0, size_t last_use = 0) {
    std::erase_if(live_, [&](const Span& span) { return span.last_use < first_use; });
    bytes = (bytes + alignment_bytes_ - 1) / alignment_bytes_ * alignment_bytes_;
    int64_t begin = 0;
    auto next = live_.begin();
    for (; next != live_.end() && next->begin < begin + bytes; ++next) begin = next->end;
    live_.insert(next, {begin, begin + bytes, last_use});
    size_ = std::max(size_, begin + bytes);
    return begin;
  }

  int64_t size() const { return size_; }

 private:
  struct Span {
    int64_t begin, end;
    size_t last_use;
  };

  int64_t alignment_bytes_;
  std::vector<Span> live_;
  int64_t size_ = 0;
};

}  // namespace kgen::runtime
