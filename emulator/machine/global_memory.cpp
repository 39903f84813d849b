#include "emulator/machine/global_memory.h"

#include <cstring>
#include <new>
#include <utility>

#include "emulator/base/arithmetic.h"

namespace kgen::emulator {
namespace {

constexpr uint64_t kNumSlots = uint64_t{1} << 18;

// Aligned no better than cuMemAlloc promises, and so close below a multiple of 2^32 that address
// arithmetic which drops a carry goes wrong at once.
constexpr uint64_t kOffsetInSlot = (uint64_t{1} << 36) - 256;

}  // namespace

void Allocation::mark_written(uint64_t offset, uint64_t length) {
  uint8_t* words = written_words();
  if (!words) return;
  if (length == bytes) return fully_written_.store(true, std::memory_order_relaxed);
  if (length == 0) return;
  // Another host thread may be marking the other half of a word at either end.
  const auto mark_half = [&](uint64_t at) {
    std::atomic_ref(words[at / 4]).fetch_or(half_at(at), std::memory_order_relaxed);
  };
  uint64_t begin = offset / 2 * 2, end = round_up(offset + length, 2);
  if (begin % 4 != 0) mark_half(std::exchange(begin, begin + 2));
  if (end % 4 != 0) mark_half(end -= 2);
  std::memset(words + begin / 4, kBothHalves, (end - begin) / 4);
}

std::shared_ptr<Allocation> GlobalMemory::allocate(uint64_t bytes, const void* owner) {
  const std::lock_guard lock(mutex_);
  if (bytes > kDeviceMemoryBytes - used_bytes_ || slots_.size() == kNumSlots)
    throw std::bad_alloc();
  // Slots are taken in turn, so that a pointer to freed memory stays invalid for long.
  while (slots_.contains(next_slot_)) next_slot_ = (next_slot_ + 1) % kNumSlots;
  auto allocation = std::make_shared<Allocation>(
      kGlobalWindow + (next_slot_ << kSlotBits) + kOffsetInSlot, bytes, owner);
  slots_[next_slot_] = allocation;
  next_slot_ = (next_slot_ + 1) % kNumSlots;
  used_bytes_ += bytes;
  return allocation;
}

bool GlobalMemory::free(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto slot = slots_.find(slot_of(address));
  if (slot == slots_.end() || slot->second->address != address) return false;
  used_bytes_ -= slot->second->bytes;
  slots_.erase(slot);
  return true;
}

void GlobalMemory::free_owned_by(const void* owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(slots_, [&](const auto& slot) {
    if (slot.second->owner == owner) used_bytes_ -= slot.second->bytes;
    return slot.second->owner == owner;
  });
}

std::shared_ptr<Allocation> GlobalMemory::near(uint64_t address) const {
  const std::lock_guard lock(mutex_);
  const auto slot = slots_.find(slot_of(address));
  return slot == slots_.end() ? nullptr : slot->second;
}

uint64_t GlobalMemory::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return kDeviceMemoryBytes - used_bytes_;
}

}  // namespace kgen::emulator
