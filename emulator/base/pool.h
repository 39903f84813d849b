// Keeps large objects between launches, since fresh pages cost more than a small launch does.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace kgen::emulator {

template <typename T>
class Pool {
 public:
  explicit Pool(size_t capacity) : capacity_(capacity) {}

  // The object is as its last user left it.
  std::unique_ptr<T> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique_for_overwrite<T>();
    }
    std::unique_ptr<T> object = std::move(idle_.back());
    idle_.pop_back();
    return object;
  }

  void give_back(std::unique_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    if (idle_.size() < capacity_) idle_.push_back(std::move(object));
  }

 private:
  const size_t capacity_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace kgen::emulator
