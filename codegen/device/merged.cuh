// What a merged bind needs beside the code of the kernels that it stands for.

struct Address {
  unsigned char* bytes;

  template <typename Element>
  __device__ operator Element*() const {
    return reinterpret_cast<Element*>(bytes);
  }
};

template <int kCount>
struct Addresses {
  Address at[kCount];
};

// Each thread copies 16 bytes, or what is left after the last whole 16.
template <Offset kBytes, int kThreads>
__device__ __forceinline__ void copy_weight(uint3 block, const unsigned char* from,
                                            unsigned char* to) {
  const Offset first = 16 * (Offset(block.x) * kThreads + threadIdx.x);
  if (first + 16 <= kBytes) {
    store(reinterpret_cast<float*>(to + first), true,
          load<4>(reinterpret_cast<const float*>(from + first)).at);
  } else if (first < kBytes) {
    for (Offset i = first; i < first + kBytes % 16; ++i) to[i] = from[i];
  }
}
