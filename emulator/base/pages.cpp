#include "emulator/base/pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

#include "emulator/base/arithmetic.h"

namespace kgen::emulator {
namespace {

constexpr size_t kLeastMappedBytes = size_t{256} << 10;  // below this the heap is quicker
constexpr size_t kLargePage = size_t{2} << 20;

// The whole large pages within a range.
struct Interior {
  std::byte* begin;
  std::byte* end;

  Interior(std::byte* start, size_t bytes) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    begin = start + (round_up(address, kLargePage) - address);
    end = start + bytes - (address + bytes) % kLargePage;
  }
};

}  // namespace

Pages::Pages(size_t bytes) : bytes_(bytes) {
  data_ = is_mapped() ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                      : std::calloc(bytes + 1, 1);
  if (data_ == nullptr || data_ == MAP_FAILED) throw std::bad_alloc();
}

Pages::~Pages() {
  if (is_mapped()) {
    munmap(data_, bytes_);
  } else {
    std::free(data_);
  }
}

bool Pages::is_mapped() const { return bytes_ >= kLeastMappedBytes; }

void Pages::expect_dense(size_t offset, size_t bytes) {
  if (bytes < 2 * kLargePage) return;
  const Interior interior(data() + offset, bytes);
  madvise(interior.begin, interior.end - interior.begin, MADV_HUGEPAGE);
}

void Pages::clear(size_t offset, size_t bytes) {
  std::byte* start = data() + offset;
  if (bytes >= 2 * kLargePage) {
    const Interior interior(start, bytes);
    if (madvise(interior.begin, interior.end - interior.begin, MADV_DONTNEED) == 0) {
      std::memset(start, 0, interior.begin - start);
      std::memset(interior.end, 0, start + bytes - interior.end);
      return;
    }
  }
  std::memset(start, 0, bytes);
}

}  // namespace kgen::emulator
