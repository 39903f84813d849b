// Vectors in global memory. Edges are predicated in PTX: an `if` around each access of an unrolled
// epilogue would become dozens of branches. Loads are volatile so that they stay where they are
// written; hoisted out of a persistent loop, they would hold registers that the mainloop needs.

using Offset = unsigned long long;

template <int kSize>
struct Floats {
  float at[kSize];
};

#define KGEN_IF(operand) "{ .reg .pred p; setp.ne.u32 p, %" #operand ", 0; @p "

// Zeros where not `valid`.
template <int kSize>
__device__ __forceinline__ Floats<kSize> load(const float* from, bool valid = true) {
  Floats<kSize> v = {};
  if constexpr (kSize == 1) {
    asm volatile(KGEN_IF(2) "ld.global.nc.f32 %0, [%1]; }"
                 : "+f"(v.at[0])
                 : "l"(from), "r"(+valid));
  } else if constexpr (kSize == 2) {
    asm volatile(KGEN_IF(3) "ld.global.nc.v2.f32 {%0, %1}, [%2]; }"
                 : "+f"(v.at[0]), "+f"(v.at[1])
                 : "l"(from), "r"(+valid));
  } else {
    asm volatile(KGEN_IF(5) "ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4]; }"
                 : "+f"(v.at[0]), "+f"(v.at[1]), "+f"(v.at[2]), "+f"(v.at[3])
                 : "l"(from), "r"(+valid));
  }
  return v;
}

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

#undef KGEN_IF
