// How a panel of weights lies in memory, for the kernel that packs it and the products that read
// it.

// The high part of a number, or else the low one.
__device__ __forceinline__ float tf32_part(float x, int number) {
  const float high = round_to_tf32(x);
  return number == 0 ? high : isfinite(high) ? round_to_tf32(x - high) : 0.0f;
}

// Where a weight lies, in floats. Unswizzled, a panel is core matrices of 8 rows by 4 terms. Under
// the 128-byte swizzle, four panels share rows, and a row's 16-byte pieces are XORed with its
// number.
template <typename Panels>
__device__ __forceinline__ constexpr unsigned weight_offset(unsigned panel, unsigned row = 0,
                                                            unsigned term = 0) {
  if (Panels::kSwizzledWeights) {
    return (panel / 4 * Panels::kOutChannels + row) * 32 + ((panel % 4 * 8 + term) ^ row % 8 * 4);
  }
  return panel * Panels::kOutChannels * 8 + row / 8 * 64 + term / 4 * 32 + row % 8 * 4 + term % 4;
}
