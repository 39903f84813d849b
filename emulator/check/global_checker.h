// Finds races in global memory, between blocks and within one, and reads of unwritten memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "emulator/base/pages.h"
#include "emulator/machine/access.h"

namespace kgen::emulator {

// One eight-byte cell for each word of an allocation, made as the launch touches them.
class GlobalShadow {
 public:
  static constexpr uint64_t kChunkWords = 4096;

  explicit GlobalShadow(uint64_t allocation_bytes);
  ~GlobalShadow();

  // The cells up to the next multiple of kChunkWords follow this one.
  uint64_t* cell(uint64_t word) {
    Chunk* chunk =
        std::atomic_ref(table_.data<Chunk*>()[word / kChunkWords]).load(std::memory_order_acquire);
    return (chunk ? chunk : add_chunk(word / kChunkWords))->cells + word % kChunkWords;
  }

  std::atomic<bool> is_written = false;  // anywhere, in this launch

  struct Chunk {
    uint64_t cells[kChunkWords];
  };

 private:
  Chunk* add_chunk(uint64_t index);

  Pages table_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

// Most allocations are only read in a launch. So once a host thread has recorded its share of
// reads (Block::tracked_reads_left), it records more only where the launch has begun to write.
void check_global(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
                  Mask unchanged);
void check_global(Warp& warp, const Instruction& instruction, int lane, const Range& range,
                  Direction direction);

}  // namespace kgen::emulator
