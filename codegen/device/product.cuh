// The product of 16 pixels a warp by 8 terms by Tile::kOutChannels, on either kind of tensor core.
// Both take the same fragments (PTX ISA, "Matrix Fragments for mma.m16n8k8" and for wgmma m64nNk8).
// With g = lane / 4 and q = lane % 4:
//
//   A, register i:       row g + 8 * (i % 2),      term q + 4 * (i / 2)
//   accumulator i:       row g + 8 * (i / 2 % 2),  channel 8 * (i / 4) + 2 * q + i % 2
//
// A term is one index along K. A panel is the B operand of one product: the weights of kOutChannels
// rows by 8 terms.
//
// In 16 bits a product has 16 terms, two in each word, so all of this holds with words for terms.

// Four matrices of 8 rows by 4 words. Lanes 8i to 8i + 7 name the rows of matrix i, and lane l gets
// word l % 4 of row l / 4 of each.
__device__ __forceinline__ Floats<4> load_matrices(unsigned row) {
  unsigned words[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
  return {__uint_as_float(words[0]), __uint_as_float(words[1]), __uint_as_float(words[2]),
          __uint_as_float(words[3])};
}

template <int kSize>
__device__ __forceinline__ Floats<kSize> load_shared(unsigned from) {
  Floats<kSize> v;
  if constexpr (kSize == 1) {
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(v.at[0]) : "r"(from) : "memory");
  } else if constexpr (kSize == 2) {
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                 : "=f"(v.at[0]), "=f"(v.at[1])
                 : "r"(from)
                 : "memory");
  } else {
    asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.at[0]), "=f"(v.at[1]), "=f"(v.at[2]), "=f"(v.at[3])
                 : "r"(from)
                 : "memory");
  }
  return v;
}

struct Fragment {
  unsigned at[4];
};

// Keeps the compiler from moving a register's writes past the next fence, or its reads before the
// last wait. It does not know that a `wgmma` is asynchronous.
__device__ __forceinline__ void pin(unsigned& x) { asm volatile("" : "+r"(x)::"memory"); }
__device__ __forceinline__ void pin(float& x) { asm volatile("" : "+f"(x)::"memory"); }

template <typename T, int kCount>
__device__ __forceinline__ void pin(T (&registers)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(registers[i]);  // by pointer, they would go to local memory
}

// A `wgmma` takes A from four neighbouring registers. Where a value stands in several fragments,
// ptxas copies it for every product, until it runs out of registers. So such a fragment is made of
// values of its own: each `copy` clears other low bits, which in TF32 are zero already. With only
// four terms, the zeros that pad it are such low bits too.
__device__ __forceinline__ Fragment make_fragment(const float (&words)[4], unsigned copy,
                                                  int terms) {
  Fragment a;
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned low_bits = copy == 0 ? 0 : (4 * copy + i) % 8192;
    a.at[i] = 2 * i < terms ? __float_as_uint(words[i]) & ~low_bits
                            : __float_as_uint(words[i % 2]) & low_bits;
  }
  pin(a.at);
  return a;
}

// PTX ISA, "Matrix Descriptor Format": the start, the distance between the halves of the terms and
// that between eight rows, all in units of 16 bytes, and the swizzle mode.
__device__ __forceinline__ constexpr unsigned long long plain_descriptor(unsigned start) {
  return 16ull << 32 | 8ull << 16 | start / 16;
}

// Under the 128-byte swizzle. Read transposed, the chunks of a row are `chunk_bytes` apart;
// otherwise that field is not used.
__device__ __forceinline__ constexpr unsigned long long swizzled_descriptor(
    unsigned start, unsigned chunk_bytes = 16) {
  return 1ull << 62 | 64ull << 32 | (chunk_bytes / 16) << 16 | start / 16;
}

template <typename Tile>
struct Wgmma {
  using Weights = unsigned long long;

  __device__ static Weights weights(unsigned base, unsigned panel) {
    constexpr Weights kFixed =
        Tile::kSwizzledWeights ? swizzled_descriptor(0) : plain_descriptor(0);
    return kFixed | (base / 16 + weight_offset<Tile>(panel) / 4);
  }

  __device__ static void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  __device__ static void multiply(float* acc, Fragment a, Weights b) { Tile::wgmma(acc, a.at, b); }
  __device__ static void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  template <int kCommitGroupsLeft>
  __device__ static void wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kCommitGroupsLeft) : "memory");
  }
};

template <typename Tile>
struct Mma {
  struct Weights {
    float at[Tile::kOutChannels / 4];
  };

  // Lane (g, q) takes row g, terms q and q + 4, which is word `lane` of each core matrix.
  __device__ static Weights weights(unsigned base, unsigned panel) {
    const unsigned first = base + 4 * (weight_offset<Tile>(panel) + threadIdx.x % 32);
    Weights b;
#pragma unroll
    for (int i = 0; i < Tile::kOutChannels / 4; ++i)
      b.at[i] = load_shared<1>(first + 128 * i).at[0];
    return b;
  }

  __device__ static void multiply(float* acc, Fragment a, const Weights& b) {
#pragma unroll
    for (int i = 0; i < Tile::kOutChannels / 8; ++i) {
      float* d = acc + 4 * i;
#define KGEN_MMA(shape, type)                                                     \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type            \
               ".f32"                                                             \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                   \
               : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]),          \
                 "r"(__float_as_uint(b.at[2 * i])), "r"(__float_as_uint(b.at[2 * i + 1])))
      if constexpr (kIsSame<typename Tile::Element, float>) KGEN_MMA("m16n8k8", "tf32");
      if constexpr (kIsSame<typename Tile::Element, Fp16>) KGEN_MMA("m16n8k16", "f16");
      if constexpr (kIsSame<typename Tile::Element, Bf16>) KGEN_MMA("m16n8k16", "bf16");
#undef KGEN_MMA
    }
  }

  __device__ static void begin() {}
  __device__ static void commit() {}
  template <int>
  __device__ static void wait() {}
};

// A consumer's sums at TF32: one product a term.
template <typename Tile, typename Core>
struct Tf32Sums : Core {
  static constexpr int kParts = 1;  // panels that hold one panel of weights
  float acc[Tile::kAccumulators] = {};

  __device__ static Fragment fragment(Floats<4> x, unsigned copy = 0, int terms = 8) {
    if constexpr (!Tile::kLoadsTf32) {
#pragma unroll
      for (float& value : x.at) value = round_to_tf32(value);
    }
    return make_fragment(x.at, copy, terms);
  }

  // Under folded taps no product writes them, so each takes a register only from its first part on:
  // adding to -0 is no instruction.
  __device__ void begin_tile() {
    if constexpr (Tile::kFoldsTaps) {
#pragma unroll
      for (float& sum : acc) sum = -0.0f;
    } else {
      pin(acc);
    }
  }
  // Adds each part of a wide sum, which has retired, to the accumulators from its `firsts` on.
  template <int kCount, int kRows>
  __device__ __forceinline__ void take(float (&wide)[kCount], const int (&firsts)[kRows]) {
    constexpr int kEach = kCount / kRows;
    pin(wide);
#pragma unroll
    for (int i = 0; i < kCount; ++i) acc[firsts[i / kEach] + i % kEach] += wide[i];
  }
  __device__ void add(int first, Fragment a, const typename Core::Weights& b) {
    Core::multiply(acc + first, a, b);
  }
  __device__ void settle() {}
  __device__ void end_tile() {
    Core::template wait<0>();
    pin(acc);
  }
};

// A word of two halves, each from one of these: PTX ISA, "prmt".
template <unsigned kSelector>
__device__ __forceinline__ float merge_halves(float a, float b) {
  unsigned word;
  asm volatile("prmt.b32 %0, %1, %2, %3;"
               : "=r"(word)
               : "r"(__float_as_uint(a)), "r"(__float_as_uint(b)), "n"(kSelector));
  return __uint_as_float(word);
}

// In 16 bits the words are operands as they are.
template <typename Tile, typename Core>
struct HalfSums : Tf32Sums<Tile, Core> {
  __device__ static Fragment fragment(Floats<4> x) { return make_fragment(x.at, 0, 8); }
};

// At fp32, each operand is the sum of a high and a low TF32 number, and a term is three products.
// A tensor core truncates as it adds, so its sums are kept short and added up in fp32.
template <typename Tile, typename Core>
struct Fp32Sums : Core {
  static constexpr int kParts = 2;
  float acc[Tile::kAccumulators] = {};
  float partial[Tile::kAccumulators] = {};

  struct Split {
    Fragment high;
    Fragment finite_high;  // an infinity must meet the weight's high part alone, or NaN results
    Fragment low;
  };
  struct Weights {
    typename Core::Weights high, low;
  };

  __device__ static Weights weights(unsigned base, unsigned panel) {
    return {Core::weights(base, panel), Core::weights(base, panel + 1)};
  }

  __device__ static Split fragment(Floats<4> x, unsigned copy = 0, int terms = 8) {
    Floats<4> high, finite_high, low;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      high.at[i] = tf32_part(x.at[i], 0);
      finite_high.at[i] = isfinite(high.at[i]) ? high.at[i] : 0.0f;
      low.at[i] = tf32_part(x.at[i], 1);
    }
    return {make_fragment(high.at, copy, terms), make_fragment(finite_high.at, copy, terms),
            make_fragment(low.at, copy, terms)};
  }

  __device__ void begin_tile() { pin(partial); }
  __device__ void add(int first, const Split& a, const Weights& b) {
    Core::multiply(partial + first, a.low, b.high);
    Core::multiply(partial + first, a.finite_high, b.low);
    Core::multiply(partial + first, a.high, b.high);
  }
  __device__ void settle() {
    Core::template wait<0>();
    pin(partial);
#pragma unroll
    for (int i = 0; i < Tile::kAccumulators; ++i) {
      acc[i] += partial[i];
      partial[i] = 0.0f;
    }
    pin(partial);
  }
  __device__ void end_tile() {}
};
