// Vectors in global memory. Edges are predicated in PTX: an `if` around each access of an unrolled
// epilogue would become dozens of branches. Loads are volatile so that they stay where they are
// written; hoisted out of a persistent loop, they would hold registers that the mainloop needs.

using Offset = unsigned long long;

// A dependent launch may start while the one before it still runs. So each kernel begins with this,
// which then lets the next one start in turn.
__device__ __forceinline__ void await_earlier_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
  // ptxas is free to move an `ld.global.nc` above the wait, but not above a branch. This one is
  // never taken.
  if (gridDim.y != 1) asm volatile("exit;");
#endif
}

template <int kSize>
struct Floats {
  float at[kSize];
};

#define KGEN_IF(operand) "{ .reg .pred p; setp.ne.u32 p, %" #operand ", 0; @p "

#define KGEN_LOAD(name, instruction)                                                    \
  template <int kSize>                                                                  \
  __device__ __forceinline__ Floats<kSize> name(const float* from, bool valid = true) { \
    Floats<kSize> v = {};                                                               \
    if constexpr (kSize == 1) {                                                         \
      asm volatile(KGEN_IF(2) instruction ".f32 %0, [%1]; }"                            \
                   : "+f"(v.at[0])                                                      \
                   : "l"(from), "r"(+valid));                                           \
    } else if constexpr (kSize == 2) {                                                  \
      asm volatile(KGEN_IF(3) instruction ".v2.f32 {%0, %1}, [%2]; }"                   \
                   : "+f"(v.at[0]), "+f"(v.at[1])                                       \
                   : "l"(from), "r"(+valid));                                           \
    } else {                                                                            \
      asm volatile(KGEN_IF(5) instruction ".v4.f32 {%0, %1, %2, %3}, [%4]; }"           \
                   : "+f"(v.at[0]), "+f"(v.at[1]), "+f"(v.at[2]), "+f"(v.at[3])         \
                   : "l"(from), "r"(+valid));                                           \
    }                                                                                   \
    return v;                                                                           \
  }
// Both give zeros where not `valid`. ptxas issues a `load` as early as it can, ahead of any store,
// and may take on more of them than there are registers. A `load_in_order` might alias a store, so
// it keeps its place among them.
KGEN_LOAD(load, "ld.global.nc")
KGEN_LOAD(load_in_order, "ld.global")
#undef KGEN_LOAD

// The same for the 16-bit types, whose vectors are loaded as words.
#define KGEN_LOAD_HALVES(name, instruction)                                            \
  template <int kSize, typename Half, typename = decltype(Half::bits)>                 \
  __device__ __forceinline__ Floats<kSize> name(const Half* from, bool valid = true) { \
    Floats<kSize> v;                                                                   \
    if constexpr (kSize == 1) {                                                        \
      unsigned short bits = 0;                                                         \
      asm volatile(KGEN_IF(2) instruction ".u16 %0, [%1]; }"                           \
                   : "+h"(bits)                                                        \
                   : "l"(from), "r"(+valid));                                          \
      v.at[0] = Half::unpack(bits, 0);                                                 \
    } else {                                                                           \
      const auto words = name<kSize / 2>(reinterpret_cast<const float*>(from), valid); \
      _Pragma("unroll") for (int i = 0; i < kSize; ++i) {                              \
        v.at[i] = Half::unpack(__float_as_uint(words.at[i / 2]), i % 2);               \
      }                                                                                \
    }                                                                                  \
    return v;                                                                          \
  }
KGEN_LOAD_HALVES(load, "ld.global.nc")
KGEN_LOAD_HALVES(load_in_order, "ld.global")
#undef KGEN_LOAD_HALVES

template <int kSize>
__device__ __forceinline__ void store(float* to, bool valid, const float (&v)[kSize]) {
  if constexpr (kSize == 1) {
    asm volatile(KGEN_IF(1) "st.global.f32 [%0], %2; }" ::"l"(to), "r"(+valid), "f"(v[0]));
  } else if constexpr (kSize == 2) {
    asm volatile(KGEN_IF(1) "st.global.v2.f32 [%0], {%2, %3}; }" ::"l"(to), "r"(+valid), "f"(v[0]),
                 "f"(v[1]));
  } else {
    asm volatile(KGEN_IF(1) "st.global.v4.f32 [%0], {%2, %3, %4, %5}; }" ::"l"(to), "r"(+valid),
                 "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]));
  }
}

template <int kSize, typename Half, typename = decltype(Half::bits)>
__device__ __forceinline__ void store(Half* to, bool valid, const float (&v)[kSize]) {
  if constexpr (kSize == 1) {
    const unsigned short bits = Half::pack(v[0], 0.0f);
    asm volatile(KGEN_IF(1) "st.global.u16 [%0], %2; }" ::"l"(to), "r"(+valid), "h"(bits));
  } else {
    float words[kSize / 2];
#pragma unroll
    for (int i = 0; i < kSize; i += 2) words[i / 2] = __uint_as_float(Half::pack(v[i], v[i + 1]));
    store(reinterpret_cast<float*>(to), valid, words);
  }
}

// The compiler would turn a `?:` of two array elements into an index, and the array into local
// memory.
__device__ __forceinline__ float either(bool takes_second, float first, float second) {
  asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.f32 %0, %1, %0, p; }"
      : "+f"(first)
      : "f"(second), "r"(+takes_second));
  return first;
}

// Transposes a square of kSize neighbouring lanes by as many values.
template <int kSize>
__device__ __forceinline__ Floats<kSize> exchange_lanes(Floats<kSize> v) {
#pragma unroll
  for (int bit = 1; bit < kSize; bit *= 2) {
    const bool is_odd = threadIdx.x & bit;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i & bit) continue;
      const float low = v.at[i], high = v.at[i | bit];
      const float theirs = __shfl_xor_sync(~0u, either(is_odd, high, low), bit);
      v.at[i] = either(is_odd, low, theirs);
      v.at[i | bit] = either(is_odd, theirs, high);
    }
  }
  return v;
}

// Indices and masks go one by one.
#define KGEN_INTEGER(Integer)                                                           \
  template <int>                                                                        \
  __device__ __forceinline__ Floats<1> load(const Integer* from, bool valid = true) {   \
    return {valid ? static_cast<float>(*from) : 0.0f};                                  \
  }                                                                                     \
  template <int>                                                                        \
  __device__ __forceinline__ Floats<1> load_in_order(const Integer* from, bool valid) { \
    return load<1>(from, valid);                                                        \
  }                                                                                     \
  __device__ __forceinline__ void store(Integer* to, bool valid, const float(&v)[1]) {  \
    if (valid) *to = static_cast<Integer>(v[0]);                                        \
  }
KGEN_INTEGER(long long)
KGEN_INTEGER(int)
KGEN_INTEGER(unsigned char)
#undef KGEN_INTEGER

// A row of a table. What is negative or NaN lies past every table's end.
__device__ __forceinline__ unsigned to_index(float x) {
  return x >= 0.0f ? __float2uint_rz(x) : ~0u;
}

#undef KGEN_IF
