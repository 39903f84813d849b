// Lays out tensors that live from one launch to a later one, and reuses their memory afterwards.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "runtime/program/program.h"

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

// Tensors that scale with the batch have an arena of their own, measured for one sample and laid
// after the other. Scaling every offset in it by the batch keeps them apart.
template <typename Tensor>
class Workspace {
 public:
  explicit Workspace(int64_t alignment_bytes) : fixed_(alignment_bytes), scaled_(alignment_bytes) {}

  bool contains(const Tensor& tensor) const { return places_.contains(tensor); }

  // As in an arena. A tensor that has a place keeps it.
  void add(const Tensor& tensor, int64_t sample_bytes, bool scales, size_t first_use,
           size_t last_use) {
    if (contains(tensor)) return;
    places_[tensor] = {scales,
                       (scales ? scaled_ : fixed_).allocate(sample_bytes, first_use, last_use)};
  }

  // Gives each tensor its home, and returns the size of the whole.
  Affine finish(std::map<Tensor, Pointer>& homes) const {
    for (const auto& [tensor, place] : places_) {
      homes[tensor] = Pointer::workspace(place.scales ? Affine{fixed_.size(), place.offset}
                                                      : Affine{place.offset, 0});
    }
    return {fixed_.size(), scaled_.size()};
  }

 private:
  struct Place {
    bool scales = false;
    int64_t offset = 0;
  };

  Arena fixed_, scaled_;
  std::map<Tensor, Place> places_;
};

}  // namespace kgen::runtime
