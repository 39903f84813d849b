// Zeroed memory that costs only the pages that are touched.
#pragma once

#include <cstddef>

namespace kgen::emulator {

class Pages {
 public:
  explicit Pages(size_t bytes);  // throws std::bad_alloc
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  // For a range that is about to be written in full: large pages take fewer faults.
  void expect_dense(size_t offset, size_t bytes);
  // Zeroes a range, giving whole pages back to the system.
  void clear(size_t offset, size_t bytes);

 private:
  bool is_mapped() const;

  size_t bytes_;
  void* data_;
};

}  // namespace kgen::emulator
