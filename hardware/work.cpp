#include "hardware/work.h"

#include <algorithm>
#include <cmath>

namespace kgen::hardware {

Work& Work::operator+=(const Work& other) {
  for (const Count& count : kCounts) this->*count.value += other.*count.value;
  rereads.insert(rereads.end(), other.rereads.begin(), other.rereads.end());
  return *this;
}

Work Work::operator*(double share) const {
  Work part = *this;
  for (const Count& count : kCounts) part.*count.value *= share;
  for (Reread& again : part.rereads) again.bytes *= share;
  part.pieces = std::max<int64_t>(std::llround(share * static_cast<double>(pieces)), 1);
  return part;
}

}  // namespace kgen::hardware
