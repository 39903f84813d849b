// The sums of tuner/check/sums.h over a tensor, one set for each block. The host merges those.

using kgen::tuner::Differences;
using kgen::tuner::Moments;

// As the host numbers them, which expected_outputs.cpp asserts.
enum ElementType : int { kFp32, kFp16, kBf16, kInt64, kInt32, kBool };

// Each merge has a fixed order, so equal tensors give equal sums.
template <typename Sums, typename Add>
__device__ void sum(long long count, Sums* of_blocks, Add add) {
  __shared__ Sums parts[kThreads];
  Sums own = {};
  const long long stride = static_cast<long long>(gridDim.x) * kThreads;
#pragma unroll 4
  for (long long i = blockIdx.x * kThreads + threadIdx.x; i < count; i += stride) add(own, i);

  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) parts[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x < half) own.merge(parts[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) of_blocks[blockIdx.x] = own;
}

template <typename Integer>
__device__ float integer(const void* tensor, long long i) {
  const Integer value = static_cast<const Integer*>(tensor)[i];
  const unsigned marker = kgen::tuner::marker_of_integer(value, sizeof value);
  return marker ? __uint_as_float(marker) : value;
}

__device__ float element(const void* tensor, long long i, ElementType type) {
  if (type == kFp32) return static_cast<const float*>(tensor)[i];
  if (type == kInt64) return integer<long long>(tensor, i);
  if (type == kInt32) return integer<int>(tensor, i);
  if (type == kBool) return integer<unsigned char>(tensor, i);
  const unsigned short bits = static_cast<const unsigned short*>(tensor)[i];
  if (const unsigned marker = kgen::tuner::marker_of(bits)) return __uint_as_float(marker);
  float value = __uint_as_float(unsigned{bits} << 16);  // kBf16
  if (type == kFp16) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    expected_moments(const void*, const void* expected, long long count, double pivot,
                     Moments* of_blocks, ElementType type) {
  sum(count, of_blocks,
      [=](Moments& own, long long i) { own.add(element(expected, i, type), pivot); });
}

extern "C" __global__ void __launch_bounds__(kThreads)
    differences(const void* actual, const void* expected, long long count, double scale,
                Differences* of_blocks, ElementType type) {
  sum(count, of_blocks, [=](Differences& own, long long i) {
    own.add(i, element(actual, i, type), element(expected, i, type), scale);
  });
}
