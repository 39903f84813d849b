// Attention without stored scores, as in FlashAttention. A block is one team of consumer
// warpgroups, each with 64 queries of one head, and a producer. A step takes Tile::kKeys keys in
// two stages of the ring: their keys, and then their values. The warpgroups run freely, so one's
// softmax hides under another's products.
//
// All three operands lie in shared memory as rows of 128 bytes under that swizzle. A longer row is
// several such chunks, one box after another. TMA fills what lies outside a tensor with zeros. In
// TF32 the values lie transposed, so that a row runs along the keys.
//
// Accumulator i of a thread is row lane / 4 + 8 * (i / 2 % 2) of its warp's 16, and column
// 8 * (i / 4) + 2 * (lane % 4) + i % 2; see product.cuh.

constexpr unsigned kChunkRowBytes = 128;
constexpr unsigned kProductRowBytes = 32;  // the terms of one product

template <typename Tile>
struct AttentionMemory {
  static constexpr unsigned kQuerySlots = 2;  // the next tile's queries land during this one
  unsigned base;

  // The queries' slots follow those of the ring.
  __device__ unsigned slot(unsigned number) const {
    return number < Tile::kRingDepth ? base + number * Tile::kStageBytes
                                     : base + Tile::kRingDepth * Tile::kStageBytes +
                                           (number - Tile::kRingDepth) * Tile::kQueryBytes;
  }
  __device__ Barrier full(unsigned number) const {
    return {base + Tile::kBarriersOffset + 16 * number};
  }
  __device__ Barrier empty(unsigned number) const { return {full(number).address + 8}; }
};

// Some slots, from `kFirst` on, that are filled and read in turn.
template <typename Tile, unsigned kFirst, unsigned kCount>
struct Slots {
  AttentionMemory<Tile> memory;
  Cursor<kCount> cursor;

  // `Operand` has the rows of a slot, their chunks, and the axis of its map along which they lie.
  // The slot begins at `first` along kAxis.
  template <typename Operand, unsigned kAxis = Operand::kRowAxis>
  __device__ void fill(const TensorMap& map, unsigned tile, unsigned first) {
    constexpr unsigned kChunkBytes = Operand::kRows * kChunkRowBytes;
    const unsigned number = kFirst + cursor.slot;
    memory.empty(number).wait(cursor.lap ^ 1);
    fence_async_proxy();
    memory.full(number).arrive_expecting(Operand::kChunks * kChunkBytes);
    Box box = Operand::origin(tile);
    box.at[kAxis] = first;
#pragma unroll
    for (unsigned chunk = 0; chunk < Operand::kChunks; ++chunk) {
      copy_box(memory.slot(number) + chunk * kChunkBytes, map, box.at, memory.full(number));
      box.at[0] += kChunkRowBytes / sizeof(typename Tile::Element);
    }
    cursor.advance();
  }

  __device__ unsigned acquire() const {
    memory.full(kFirst + cursor.slot).wait(cursor.lap);
    return memory.slot(kFirst + cursor.slot);
  }

  __device__ void release() {
    __syncwarp();
    memory.empty(kFirst + cursor.slot).arrive(threadIdx.x % 32 == 0);
    cursor.advance();
  }
};

// Of one product's terms, where those run along the rows.
template <typename Operand>
__device__ __forceinline__ unsigned long long terms_descriptor(unsigned start, unsigned product) {
  const unsigned byte = product * kProductRowBytes;
  return swizzled_descriptor(start + byte / kChunkRowBytes * Operand::kRows * kChunkRowBytes +
                             byte % kChunkRowBytes);
}

// Lane q of a quad has columns 2q and 2q + 1 of a product's result, and as a TF32 operand needs
// columns q and q + 4.
__device__ __forceinline__ Floats<2> as_terms(float even, float odd) {
  const unsigned q = threadIdx.x % 4, source = q / 2 + q % 2 * 2;
  const float first = __shfl_sync(~0u, either(q >= 2, even, odd), source, 4);
  const float second = __shfl_sync(~0u, either(q >= 2, odd, even), source ^ 2, 4);
  return {either(q % 2, first, second), either(q % 2, second, first)};
}

// A softmax whose row arrives a part at a time. A thread has a quarter of each of two rows.
struct RunningSoftmax {
  float maximum[2] = {-kInfinity, -kInfinity};
  float sum[2] = {};  // of the thread's own columns

  // Turns logits into exp(scale * (logit - maximum)), and brings `acc` to the new maximum.
  template <int kScores, int kResults>
  __device__ void add(float (&scores)[kScores], float (&acc)[kResults], float scale_log2e) {
    float shift[2], decay[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float most = maximum[row];
#pragma unroll
      for (int i = 0; i < kScores / 2; ++i) most = fmaxf(most, scores[i / 2 * 4 + 2 * row + i % 2]);
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
      shift[row] = most == -kInfinity ? 0.0f : most;  // all is masked so far
      decay[row] = exp2_approx((maximum[row] - shift[row]) * scale_log2e);
      maximum[row] = most;
      sum[row] *= decay[row];
    }
    // One multiply-add would do, but not beside a mask of -1e9, whose product rounds by thousands.
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = exp2_approx((scores[i] - shift[i / 2 % 2]) * scale_log2e);
      sum[i / 2 % 2] += scores[i];
    }
#pragma unroll
    for (int i = 0; i < kResults; ++i) acc[i] *= decay[i / 2 % 2];
  }

  // A row that is all masked has a sum of 0, and so gives NaN unless it is to be zero.
  template <bool kZeroesMaskedRows, int kResults>
  __device__ void finish(float (&acc)[kResults]) {
#pragma unroll
    for (float& own : sum) {
      own += __shfl_xor_sync(~0u, own, 1);
      own += __shfl_xor_sync(~0u, own, 2);
      own = kZeroesMaskedRows && own == 0.0f ? 0.0f : rcp_approx(own);
    }
#pragma unroll
    for (int i = 0; i < kResults; ++i) acc[i] *= sum[i / 2 % 2];
  }
};

template <typename Tile>
struct AttentionTeam {
  using Product = Wgmma<Tile>;
  using Query = typename Tile::Query;
  using Key = typename Tile::Key;
  using Value = typename Tile::Value;
  static constexpr unsigned kQueries = Query::kRows;
  static constexpr bool kIsTf32 = kIsSame<typename Tile::Element, float>;
  static constexpr unsigned kTerms = kProductRowBytes / sizeof(typename Tile::Element);

  Slots<Tile, 0, Tile::kRingDepth> ring;
  Slots<Tile, Tile::kRingDepth, AttentionMemory<Tile>::kQuerySlots> queries;

  // A causal tile stops after its last query's own key.
  __device__ static unsigned steps(unsigned first_query) {
    const unsigned keys =
        Tile::kCausal ? min(Tile::kLength, first_query + kQueries) : Tile::kLength;
    return (keys + Tile::kKeys - 1) / Tile::kKeys;
  }

  __device__ void produce(const TensorMap& query, const TensorMap& key, const TensorMap& value,
                          unsigned tile) {
    const unsigned first_query = Tile::first_query(tile);
    queries.template fill<Query>(query, tile, first_query);
#pragma unroll 1
    for (unsigned step = 0; step < steps(first_query); ++step) {
      ring.template fill<Key>(key, tile, step * Tile::kKeys);
      ring.template fill<Value, kIsTf32 ? 0 : Value::kRowAxis>(value, tile, step * Tile::kKeys);
    }
  }

  template <typename ScoreMaps>
  __device__ void consume(float (&acc)[Tile::kAccumulators], unsigned tile, unsigned warpgroup,
                          ScoreMaps score_maps) {
    const unsigned first_query = Tile::first_query(tile);
    const unsigned own_queries = queries.acquire() + warpgroup * 64 * kChunkRowBytes;
    RunningSoftmax softmax;
#pragma unroll 1
    for (unsigned step = 0; step < steps(first_query); ++step) {
      float scores[Tile::kKeys / 2];
      multiply_keys(scores, own_queries);
      score_maps(scores, step);
      hide_keys(scores, step * Tile::kKeys, first_query + 64 * warpgroup);
      softmax.add(scores, acc, Tile::kScale * kLog2E);
      multiply_values(acc, scores);
    }
    queries.release();
    softmax.template finish<Tile::kZeroesMaskedRows>(acc);
  }

 private:
  __device__ void multiply_keys(float (&scores)[Tile::kKeys / 2], unsigned own_queries) {
    const unsigned keys = ring.acquire();
    Product::begin();
    Tile::set_scores(scores, terms_descriptor<Query>(own_queries, 0),
                     terms_descriptor<Key>(keys, 0));
#pragma unroll
    for (unsigned i = 1; i * kTerms < Tile::kHeadSize; ++i) {
      Tile::add_scores(scores, terms_descriptor<Query>(own_queries, i),
                       terms_descriptor<Key>(keys, i));
    }
    Product::commit();
    Product::template wait<0>();
    pin(scores);
    ring.release();
  }

  // Those past the end, or after the query. Most steps have none.
  __device__ static void hide_keys(float (&scores)[Tile::kKeys / 2], unsigned first_key,
                                   unsigned first_query) {
    const unsigned end = first_key + Tile::kKeys;
    const bool passes_the_end = Tile::kLength % Tile::kKeys != 0 && end > Tile::kLength;
    if (!passes_the_end && !(Tile::kCausal && end > first_query + 1)) return;
    const unsigned query = first_query + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < Tile::kKeys / 2; ++i) {
      const unsigned limit =
          Tile::kCausal ? min(Tile::kLength, query + i / 2 % 2 * 8 + 1) : Tile::kLength;
      if (first_key + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2 >= limit) scores[i] = -kInfinity;
    }
  }

  // In 16 bits, eight accumulators of the first product are, pair by pair, one fragment of the
  // second.
  __device__ void multiply_values(float (&acc)[Tile::kAccumulators],
                                  const float (&weights)[Tile::kKeys / 2]) {
    unsigned fragments[Tile::kKeys / kTerms][4];
#pragma unroll
    for (int i = 0; i < Tile::kKeys / 2; i += 2) {
      if constexpr (kIsTf32) {
        const Floats<2> terms = as_terms(weights[i], weights[i + 1]);
        fragments[i / 4][i / 2 % 2] = __float_as_uint(round_to_tf32(terms.at[0]));
        fragments[i / 4][i / 2 % 2 + 2] = __float_as_uint(round_to_tf32(terms.at[1]));
      } else {
        fragments[i / 8][i / 2 % 4] = Tile::Element::pack(weights[i], weights[i + 1]);
      }
    }
    const unsigned values = ring.acquire();
    pin(fragments);
    pin(acc);
    Product::begin();
#pragma unroll
    for (int i = 0; i < Tile::kKeys / kTerms; ++i) {
      Tile::add_values(acc, fragments[i],
                       kIsTf32 ? terms_descriptor<Value>(values, i)
                               : swizzled_descriptor(values + kTerms * i * kChunkRowBytes,
                                                     Tile::kKeys * kChunkRowBytes));
    }
    Product::commit();
    Product::template wait<0>();
    pin(acc);
    ring.release();
  }
};

// `score_maps(scores, tile, step, team)` turns a step's scores into logits, and
// `epilogue(acc, tile, team)` ends each tile.
template <typename Tile, typename ScoreMaps, typename Epilogue>
__device__ __forceinline__ void attend(const TensorMap& query, const TensorMap& key,
                                       const TensorMap& value, unsigned batch, ScoreMaps score_maps,
                                       Epilogue epilogue) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  const AttentionMemory<Tile> memory{static_cast<unsigned>(__cvta_generic_to_shared(bytes))};
  if (threadIdx.x == 0) {
    for (unsigned slot = 0; slot < Tile::kRingDepth + memory.kQuerySlots; ++slot) {
      memory.full(slot).init(1);
      memory.empty(slot).init(Tile::kTeamThreads / 32);
    }
    fence_async_proxy();
  }
  __syncthreads();

  AttentionTeam<Tile> team{{memory}, {memory}};
  const unsigned warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
  const TileRange tiles = {0, Tile::tile_count(batch)};
  // Two warpgroups in all already have as many as they can.
  constexpr bool kSharesRegisters = Tile::kTeamThreads > 128;
  if (warpgroup == Tile::kTeamThreads / 128) {
    if constexpr (kSharesRegisters) release_registers<Tile::kProducerRegisters>();
    if (threadIdx.x > Tile::kTeamThreads) return;
    for_each_tile<Tile>(
        0, tiles, [&](unsigned tile, bool) KGEN_INLINE { team.produce(query, key, value, tile); });
  } else {
    if constexpr (kSharesRegisters) claim_registers<Tile::kConsumerRegisters>();
    const Team<Tile::kTeamThreads> members{threadIdx.x};
    for_each_tile<Tile>(0, tiles, [&](unsigned tile, bool) KGEN_INLINE {
      float acc[Tile::kAccumulators] = {};
      team.consume(acc, tile, warpgroup, [&](float* scores, unsigned step) KGEN_INLINE {
        score_maps(scores, tile, step, members);
      });
      epilogue(acc, tile, members);
    });
  }
}
