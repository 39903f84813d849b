// Reductions. A state lifts the values in a thread's registers (`of`) and then merges level by
// level: loop steps, lanes, warps, and blocks through partials. Every order is fixed, so every run
// gives the same bits. Values past an edge are left out by selection: 0 times garbage is not 0.

template <typename State, int kCount>
__device__ __forceinline__ State fold(const float (&x)[kCount], const bool (&valid)[kCount]) {
  State state = {valid[0] ? x[0] : State::identity().field[0]};
#pragma unroll
  for (int i = 1; i < kCount; ++i) {
    if (valid[i]) state = merge(state, State{x[i]});
  }
  return state;
}

#define KGEN_MONOID(State, neutral, combined)                                           \
  struct State {                                                                        \
    float field[1];                                                                     \
    __device__ static State identity() { return {neutral}; }                            \
    template <int kCount>                                                               \
    __device__ static State of(const float (&x)[kCount], const bool (&valid)[kCount]) { \
      return fold<State>(x, valid);                                                     \
    }                                                                                   \
    __device__ friend State merge(State left, State right) {                            \
      const float a = left.field[0], b = right.field[0];                                \
      return {combined};                                                                \
    }                                                                                   \
    __device__ float value() const { return field[0]; }                                 \
  };
KGEN_MONOID(Sum, 0.0f, a + b)
KGEN_MONOID(Max, -kInfinity, max_nan(a, b))
KGEN_MONOID(Min, kInfinity, min_nan(a, b))
#undef KGEN_MONOID

// Count, mean and the sum of squared deviations, which stay accurate where the mean dwarfs the
// spread (Chan, Golub and LeVeque's pairwise update).
struct Moments {
  float field[3];

  __device__ float count() const { return field[0]; }
  __device__ float mean() const { return field[1]; }
  __device__ float squares() const { return field[2]; }
  __device__ float variance() const { return squares() / count(); }

  __device__ static Moments identity() { return {}; }

  template <int kCount>
  __device__ static Moments of(const float (&x)[kCount], const bool (&valid)[kCount]) {
    const float pivot = valid[0] ? x[0] : 0.0f;
    float count = 0, sum = 0, squares = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float deviation = valid[i] ? x[i] - pivot : 0.0f;
      count += valid[i];
      sum += deviation;
      squares = fmaf(deviation, deviation, squares);
    }
    const float shift = sum * rcp_approx(fmaxf(count, 1.0f));
    return {count, pivot + shift, max_nan(fmaf(-shift, sum, squares), 0.0f)};
  }

  __device__ friend Moments merge(Moments a, Moments b) {
    const float count = a.count() + b.count();
    const float share = a.count() == 0 ? 1.0f : b.count() * rcp_approx(count);
    const float gap = b.mean() - a.mean();
    return {count, fmaf(gap, share, a.mean()),
            fmaf(gap * a.count(), gap * share, a.squares() + b.squares())};
  }
};

// The maximum, and the sum of exp(x - maximum).
template <bool kFast>
struct SumExp {
  float field[2];

  __device__ float value() const { return field[0]; }
  __device__ float sum_exp() const { return isinf(value()) ? kNan : field[1]; }
  __device__ float log_sum_exp() const {
    return isinf(value()) ? value()
                          : value() + (kFast ? log2_approx(field[1]) * kLn2 : logf(field[1]));
  }

  __device__ static SumExp identity() { return {-kInfinity, 0.0f}; }

  // A run of -inf must sum to 0, so an infinite maximum is not subtracted.
  __device__ static float exp_below(float x, float max) {
    x -= isinf(max) ? 0.0f : max;
    return kFast ? exp2_approx(x * kLog2E) : expf(x);
  }

  template <int kCount>
  __device__ static SumExp of(const float (&x)[kCount], const bool (&valid)[kCount]) {
    const float max = Max::of(x, valid).value();
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum += valid[i] ? exp_below(x[i], max) : 0.0f;
    return {max, sum};
  }

  __device__ friend SumExp merge(SumExp a, SumExp b) {
    const float max = max_nan(a.value(), b.value());
    return {max, a.field[1] * exp_below(a.value(), max) + b.field[1] * exp_below(b.value(), max)};
  }
};

template <typename State>
constexpr int kFields = sizeof(State) / sizeof(float);

template <typename State, int kCount>
__device__ __forceinline__ void clear(State (&states)[kCount]) {
#pragma unroll
  for (State& state : states) state = State::identity();
}

template <typename State>
__device__ __forceinline__ State from_partner(State state, unsigned bit) {
#pragma unroll
  for (float& field : state.field) field = __shfl_xor_sync(~0u, field, bit);
  return state;
}

template <typename State>
__device__ __forceinline__ State either(bool takes_second, State first, const State& second) {
#pragma unroll
  for (int i = 0; i < kFields<State>; ++i) {
    first.field[i] = either(takes_second, first.field[i], second.field[i]);
  }
  return first;
}

// Merges the lanes that differ only in the bits of kLanes. All of them get the result.
template <unsigned kLanes, typename State, int kCount>
__device__ __forceinline__ void merge_lanes(State (&states)[kCount]) {
#pragma unroll
  for (unsigned bit = 1; bit < 32; bit *= 2) {
    if (!(kLanes & bit)) continue;
#pragma unroll
    for (State& state : states) {
      state = merge(state, from_partner(state, bit));
    }
  }
}

// With the maximum agreed first, each lane scales its sum once, and not at every step.
template <unsigned kLanes, bool kFast, int kCount>
__device__ __forceinline__ void merge_lanes(SumExp<kFast> (&states)[kCount]) {
#pragma unroll
  for (SumExp<kFast>& state : states) {
    Max max[] = {{state.value()}};
    merge_lanes<kLanes>(max);
    Sum sum[] = {{state.field[1] * state.exp_below(state.value(), max[0].value())}};
    merge_lanes<kLanes>(sum);
    state = {max[0].value(), sum[0].value()};
  }
}

// Merges the same lanes, but each gets only its share of the results (a reduce-scatter). The n-th
// of eight lanes gets n, n + 8, and so on.
template <unsigned kLanes, typename State, int kCount, int kShare>
__device__ __forceinline__ void scatter_lanes(const State (&all)[kCount], State (&share)[kShare]) {
  if constexpr (kLanes == 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) share[i] = all[i];
  } else {
    constexpr unsigned kBit = kLanes & -kLanes;
    const bool is_odd = threadIdx.x & kBit;
    State half[kCount / 2];
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      half[i] = merge(either(is_odd, all[2 * i], all[2 * i + 1]),
                      from_partner(either(is_odd, all[2 * i + 1], all[2 * i]), kBit));
    }
    scatter_lanes<kLanes - kBit>(half, share);
  }
}

// Gives each of those lanes all the results again.
template <unsigned kLanes, typename State, int kShare, int kCount>
__device__ __forceinline__ void gather_lanes(const State (&share)[kShare], State (&all)[kCount]) {
  unsigned owner = 0;  // counts through the bits of kLanes
#pragma unroll
  for (int i = 0; i < kCount; ++i, owner = (owner - kLanes) & kLanes) {
#pragma unroll
    for (int field = 0; field < kFields<State>; ++field) {
      all[i].field[field] = __shfl_sync(~0u, share[i * kShare / kCount].field[field],
                                        (threadIdx.x % 32 & ~kLanes) | owner);
    }
  }
}

// Kernels that are merged into one share the scratch of each size.
template <int kFloats>
__device__ __forceinline__ float* shared_scratch() {
  __shared__ float scratch[kFloats];
  return scratch;
}

// The threads that work on one tile, with their own named barrier and shared memory.
template <int kThreads>
struct Team {
  unsigned thread;
  unsigned barrier;
  float* scratch;

  __device__ void sync() const {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
  }
};

// The bits of `x` that kMask selects, moved together.
template <unsigned kMask>
__device__ __forceinline__ unsigned gather_bits(unsigned x) {
  unsigned gathered = 0, place = 1;
#pragma unroll
  for (unsigned bit = 1; bit <= kMask; bit *= 2) {
    if (!(kMask & bit)) continue;
    gathered += x & bit ? place : 0;
    place *= 2;
  }
  return gathered;
}

// Of values that all of kLanes hold, the one that goes with this lane's share.
template <unsigned kLanes, int kCount>
__device__ __forceinline__ float lanes_own(const float (&values)[kCount]) {
  float own = values[0];
#pragma unroll
  for (int i = 1; i < kCount; ++i)
    own = either(gather_bits<kLanes>(threadIdx.x) == i, own, values[i]);
  return own;
}

// Merges the threads that differ only in the bits of kMask, after merge_lanes has done so within
// each warp. One lane writes for those that agree.
template <unsigned kMask, int kThreads, typename State, int kCount>
__device__ __forceinline__ void merge_warps(State (&states)[kCount], Team<kThreads> team) {
  constexpr unsigned kLanes = kMask % 32, kWarps = kMask - kLanes;
  constexpr unsigned kWriters = (kThreads - 1) & ~kLanes;
  const auto slot = [&](unsigned thread, int i) -> State& {
    const unsigned writers = gather_bits<kWriters>(kWriters) + 1;
    return reinterpret_cast<State*>(team.scratch)[i * writers + gather_bits<kWriters>(thread)];
  };

  if ((team.thread & kLanes) == 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) slot(team.thread, i) = states[i];
  }
  team.sync();
#pragma unroll
  for (unsigned other = 0; other <= kWarps; other += 32) {
    if (other & ~kWarps) continue;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const State theirs = slot((team.thread & ~kWarps) | other, i);
      states[i] = other == 0 ? theirs : merge(states[i], theirs);
    }
  }
  team.sync();  // before the next merge overwrites the scratch
}

template <typename State>
__device__ __forceinline__ State load_partial(const float* from, bool valid) {
  State state;
#pragma unroll
  for (int i = 0; i < kFields<State>; ++i) state.field[i] = load<1>(from + i, valid).at[0];
  return valid ? state : State::identity();
}

template <typename State>
__device__ __forceinline__ void store_partial(float* to, bool valid, State state) {
#pragma unroll
  for (int i = 0; i < kFields<State>; ++i) store(to + i, valid, {state.field[i]});
}
