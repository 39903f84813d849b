// The device's memory. Each allocation has a vast slot of the address space to itself, so finding
// it is a shift, and a stray access never lands in a neighbour.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "emulator/base/pages.h"
#include "emulator/code/address_space.h"

namespace kgen::emulator {

inline constexpr uint64_t kDeviceMemoryBytes = uint64_t{80} << 30;
inline constexpr int kSlotBits = 38;

inline uint64_t slot_of(uint64_t address) { return (address - kGlobalWindow) >> kSlotBits; }

// Sets of the 16-bit halves of a word.
inline constexpr uint8_t kLowHalf = 1, kHighHalf = 2, kBothHalves = 3;

inline uint8_t half_at(uint64_t offset) { return offset & 2 ? kHighHalf : kLowHalf; }

// The valid addresses are [begin, end); there are none around a wild pointer.
struct Extent {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool contains(uint64_t address, uint64_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }
};

class Allocation {
 public:
  Allocation(uint64_t address, uint64_t bytes, const void* owner)
      : address(address),
        bytes(bytes),
        owner(owner),
        pages(bytes),
        written_words_((bytes + 3) / 4) {}

  const uint64_t address;
  const uint64_t bytes;
  const void* const owner;
  Pages pages;

  Extent extent() const { return {address, address + bytes}; }

  void mark_written(uint64_t offset, uint64_t length);
  // For each 32-bit word, the halves that have been written; null when all of them have.
  uint8_t* written_words() const {
    return fully_written_.load(std::memory_order_relaxed) ? nullptr
                                                          : written_words_.data<uint8_t>();
  }

 private:
  Pages written_words_;
  std::atomic<bool> fully_written_ = false;
};

class GlobalMemory {
 public:
  std::shared_ptr<Allocation> allocate(uint64_t bytes, const void* owner);  // throws std::bad_alloc
  bool free(uint64_t address);
  void free_owned_by(const void* owner);
  // The allocation in whose slot `address` lies, or null. A running kernel keeps it alive.
  std::shared_ptr<Allocation> near(uint64_t address) const;
  uint64_t free_bytes() const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<Allocation>> slots_;
  uint64_t next_slot_ = 0;
  uint64_t used_bytes_ = 0;
};

}  // namespace kgen::emulator
