// Pools whose windows overlap or are padded. Nothing is ever subtracted from a running sum, so a
// NaN or an infinity reaches only the windows that hold it.

// A window along one axis: its positions inside the tensor, and its share of a mean's divisor.
struct Span {
  int begin, end, divisor;
};

template <typename Pool, Axis kAxis>
__device__ __forceinline__ Span window_span(int output) {
  if constexpr (Pool::kAdaptive) {
    const int begin = Offset(output) * kAxis.input / kAxis.output;
    const int end = (Offset(output + 1) * kAxis.input + kAxis.output - 1) / kAxis.output;
    return {begin, end, end - begin};
  } else {
    const int first = output * kAxis.stride - kAxis.pad_before;
    const int past = first + (kAxis.taps - 1) * kAxis.dilation + 1;
    const int begin =
        first + (max(-first, 0) + kAxis.dilation - 1) / kAxis.dilation * kAxis.dilation;
    const int end = min(past, kAxis.input);
    return {begin, end,
            Pool::kCountsPadding ? min(past, kAxis.input + kAxis.pad_after) - first : end - begin};
  }
}

template <typename Pool>
__device__ __forceinline__ float neutral() {
  return Pool::kMean ? 0.0f : -kInfinity;
}

template <typename Pool>
__device__ __forceinline__ float combine(float a, float b) {
  return Pool::kMean ? a + b : max_nan(a, b);
}

// The windows of kCount planes whose elements lie side by side, as channels do in channels-last.
template <typename Pool, int kCount>
__device__ __forceinline__ void pool(const typename Pool::Element* x, Pixel pixel, float* results) {
  constexpr Axis kD = Pool::kD, kH = Pool::kH, kW = Pool::kW;
#pragma unroll
  for (int i = 0; i < kCount; ++i) results[i] = pixel.valid ? neutral<Pool>() : 0.0f;
  if (!pixel.valid) return;
  const Span ds = window_span<Pool, kD>(pixel.d);
  const Span hs = window_span<Pool, kH>(pixel.h);
  const Span ws = window_span<Pool, kW>(pixel.w);
  for (int d = ds.begin; d < ds.end; d += kD.dilation) {
    for (int h = hs.begin; h < hs.end; h += kH.dilation) {
      const auto* row = x + pixel.start + d * kD.input_stride + h * kH.input_stride;
      for (int w = ws.begin; w < ws.end; w += kW.dilation) {
        const Floats<kCount> values = load<kCount>(row + w * kW.input_stride);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          results[i] = combine<Pool>(results[i], values.at[i]);
        }
      }
    }
  }
  if constexpr (Pool::kMean) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) results[i] /= float(ds.divisor) * hs.divisor * ws.divisor;
  }
}

// One input row under a patch, as aligned vectors from `start`, which is column `left`.
template <typename Pool, Patch kPatch>
struct PoolRow {
  static constexpr int kElements = kPatch.load_width * kPatch.channels;
  using Channels = Floats<kPatch.channels>;

  const typename Pool::Element* start;
  int left;
  bool valid;

  __device__ Floats<kElements> vector(int number, bool is_wanted = true) const {
    const int w = number * kPatch.load_width;
    const bool inside = valid && is_wanted && unsigned(left + w) < Pool::kW.input;
    Floats<kElements> values = load<kElements>(start + w * Pool::kW.input_stride, inside);
#pragma unroll
    for (float& value : values.at) value = inside || Pool::kMean ? value : neutral<Pool>();
    return values;
  }

  // Of kCount vectors, kStep apart, as far as they come before `end`.
  template <int kCount, int kStep = 1>
  __device__ Channels reduce(int first, int end) const {
    Channels total;
#pragma unroll
    for (float& value : total.at) value = neutral<Pool>();
#pragma unroll 8
    for (int i = 0; i < kCount; ++i) {
      const Floats<kElements> values = vector(first + i * kStep, first + i * kStep < end);
#pragma unroll
      for (int j = 0; j < kElements; ++j) {
        float& channel = total.at[j % kPatch.channels];
        channel = combine<Pool>(channel, values.at[j]);
      }
    }
    return total;
  }

  // Of vectors [kFirst, kEnd), for kLanes neighbours whose rows start kStep vectors apart. With
  // four:
  //
  //   lane 0   head0 head1 head2 common
  //   lane 1         head1 head2 common tail1
  //   lane 3                     common tail1 tail2 tail3
  //
  // Each lane takes its own head and tail, and a share of the common part. Two scans do the rest.
  template <int kFirst, int kEnd, int kLanes, int kStep>
  __device__ float reduce_together() const {
    constexpr int kCommon = kEnd - kFirst - (kLanes - 1) * kStep;
    const int lane = threadIdx.x % kLanes, last_head = kFirst + (kLanes - 1 - lane) * kStep;
    float heads = reduce<kStep>(kFirst, last_head).at[0];
    float tails = reduce<kStep>(kEnd - kStep, lane > 0 ? kEnd : 0).at[0];
    float common =
        reduce<(kCommon + kLanes - 1) / kLanes, kLanes>(last_head + lane, last_head + kCommon)
            .at[0];
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const float later = __shfl_down_sync(~0u, heads, distance, kLanes);
      const float earlier = __shfl_up_sync(~0u, tails, distance, kLanes);
      if (lane + distance < kLanes) heads = combine<Pool>(heads, later);
      if (lane >= distance) tails = combine<Pool>(tails, earlier);
      common = combine<Pool>(common, __shfl_xor_sync(~0u, common, distance));
    }
    return combine<Pool>(combine<Pool>(heads, common), tails);
  }

  // The row's part in the window of each column. The vectors that all of those hold, their core,
  // are reduced once.
  template <int kLanes>
  __device__ void windows(Channels (&columns)[kPatch.columns]) const {
    constexpr Axis kW = Pool::kW;
    constexpr int kVector = kPatch.load_width, kSkip = kSkipped<kW, kPatch>;
    constexpr int kLastStart = kSkip + (kPatch.columns - 1) * kW.stride;
    constexpr int kLoads = (kLastStart + kW.taps - 1) / kVector + 1;
    constexpr int kFirst = (kLastStart + kVector - 1) / kVector, kEnd = (kSkip + kW.taps) / kVector;
    constexpr int kCore = kEnd > kFirst ? kEnd - kFirst : 0;

    Channels core;
    if constexpr (kLanes > 1) {
      core = {reduce_together<kFirst, kEnd, kLanes, kPatch.columns * kW.stride / kVector>()};
    } else {
      core = reduce<kCore>(kFirst, kEnd);
    }
#pragma unroll
    for (Channels& column : columns) column = core;

#pragma unroll
    for (int edge = 0; edge < kLoads - kCore; ++edge) {
      const int number = edge < kFirst ? edge : edge + kCore;
      const Floats<kElements> values = vector(number);
#pragma unroll
      for (int i = 0; i < kPatch.columns * kElements; ++i) {
        const int column = i / kElements, element = i % kElements;
        const int tap = number * kVector + element / kPatch.channels - kSkip - column * kW.stride;
        float& result = columns[column].at[element % kPatch.channels];
        if (tap >= 0 && tap < kW.taps) result = combine<Pool>(result, values.at[element]);
      }
    }
  }
};

// A patch of undilated windows from `corner`. Each input row is reduced along the width once, and
// joins every row of results that it reaches. All of kLanes must take part, so `corner` is valid
// even past the end of its row.
template <typename Pool, Patch kPatch, int kLanes>
__device__ __forceinline__ void pool_patch(
    const typename Pool::Element* x, Pixel corner,
    float (&acc)[kPatch.rows * kPatch.columns * kPatch.channels]) {
  constexpr Axis kD = Pool::kD, kH = Pool::kH, kW = Pool::kW;
  constexpr int kInputRows = (kPatch.rows - 1) * kH.stride + kH.taps;
  constexpr int kRowResults = kPatch.columns * kPatch.channels;
  constexpr int kMostUnrolledLoads = 64;
  const int top = corner.h * kH.stride - kH.pad_before;
  const int left = corner.w * kW.stride - kW.pad_before - kSkipped<kW, kPatch>;
#pragma unroll
  for (float& result : acc) result = neutral<Pool>();

#pragma unroll 1
  for (int tap_d = 0; tap_d < kD.taps; ++tap_d) {
    const int d = input_position<kD, false>(corner.d, tap_d);
#pragma unroll(kInputRows <= kMostUnrolledLoads / kW.taps ? kInputRows : 1)
    for (int h = 0; h < kInputRows; ++h) {
      const PoolRow<Pool, kPatch> row = {x + (corner.start + d * kD.input_stride +
                                              (top + h) * kH.input_stride + left * kW.input_stride),
                                         left,
                                         corner.valid && d >= 0 && unsigned(top + h) < kH.input};
      Floats<kPatch.channels> columns[kPatch.columns];
      row.template windows<kLanes>(columns);
#pragma unroll
      for (int i = 0; i < kPatch.rows * kRowResults; ++i) {
        const float part = columns[i % kRowResults / kPatch.channels].at[i % kPatch.channels];
        if (unsigned(h - i / kRowResults * kH.stride) < kH.taps)
          acc[i] = combine<Pool>(acc[i], part);
      }
    }
  }

  if constexpr (Pool::kMean) {
    const float planes = window_span<Pool, kD>(corner.d).divisor;
#pragma unroll
    for (int i = 0; i < kPatch.rows * kRowResults; ++i) {
      const int column = i % kRowResults / kPatch.channels;
      acc[i] /= planes * window_span<Pool, kH>(corner.h + i / kRowResults).divisor *
                window_span<Pool, kW>(corner.w + column).divisor;
    }
  }
}
