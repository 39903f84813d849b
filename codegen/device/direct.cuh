// The plain sources: contractions and windows of any shape, straight from global memory. Every
// shape has three spatial axes here, the missing ones of size 1.

struct Axis {
  int input, output, taps, stride, dilation, pad_before, pad_after;
};

// A place in the result, in one image of a contraction or one plane of a pool.
struct Pixel {
  bool valid;
  Offset outer;
  int d, h, w;
};

// The input position that `tap` pairs with an output position; -1 if there is none.
template <Axis kAxis, bool kTransposed>
__device__ __forceinline__ int input_position(int output, int tap) {
  int position = output * kAxis.stride + tap * kAxis.dilation - kAxis.pad_before;
  if constexpr (kTransposed) {
    const int scaled = output + kAxis.pad_before - tap * kAxis.dilation;
    position = scaled % kAxis.stride == 0 ? scaled / kAxis.stride : -1;
  }
  return position >= 0 && position < kAxis.input ? position : -1;
}

// Reorders a filter to [tap][input channel of the group][output channel, padded], so that a thread
// loads its output channels as one vector and a warp's loads coalesce.
template <typename Layer>
__device__ void pack_direct(const float* filter, float* packed) {
  constexpr Offset kTaps = Offset{1} * Layer::kD.taps * Layer::kH.taps * Layer::kW.taps;
  const Offset i = Offset{blockIdx.x} * blockDim.x + threadIdx.x;
  const Offset out = i % Layer::kPaddedOut;
  const Offset in = i / Layer::kPaddedOut % Layer::kGroupIn;
  const Offset tap = i / Layer::kPaddedOut / Layer::kGroupIn;
  if (tap >= kTaps) return;

  const float weight =
      filter_at<Layer>(filter, out / Layer::kGroupOut, out % Layer::kGroupOut, in, tap);
  packed[i] = Layer::kTf32 ? round_to_tf32(weight) : weight;
}

// acc[pixel * kChannels + c] for the kChannels output channels from `channel`, all in one group.
template <typename Layer, int kChannels, int kPixels>
__device__ __forceinline__ void contract(const float* x, const float* packed, unsigned channel,
                                         const Pixel (&pixels)[kPixels],
                                         float (&acc)[kPixels * kChannels]) {
  constexpr Axis kD = Layer::kD, kH = Layer::kH, kW = Layer::kW;
  constexpr Offset kPlane = Offset{1} * kD.input * kH.input * kW.input;
  if (channel >= Layer::kGroups * Layer::kGroupOut) return;

#pragma unroll 1
  for (int tap = 0; tap < kD.taps * kH.taps * kW.taps; ++tap) {
    const float* inputs[kPixels];
    bool valid[kPixels], any_valid = false;
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      const Pixel pixel = pixels[p];
      const int d = input_position<kD, Layer::kTransposed>(pixel.d, tap / kW.taps / kH.taps);
      const int h = input_position<kH, Layer::kTransposed>(pixel.h, tap / kW.taps % kH.taps);
      const int w = input_position<kW, Layer::kTransposed>(pixel.w, tap % kW.taps);
      const Offset group = pixel.outer * Layer::kGroups + channel / Layer::kGroupOut;
      inputs[p] = x + group * Layer::kGroupIn * kPlane + (Offset(d) * kH.input + h) * kW.input + w;
      valid[p] = pixel.valid && (d | h | w) >= 0;
      any_valid |= valid[p];
    }
    if (!any_valid) continue;

    const float* weights = packed + Offset(tap) * Layer::kGroupIn * Layer::kPaddedOut + channel;
#pragma unroll 4
    for (Offset in = 0; in < Layer::kGroupIn; ++in) {
      const Floats<kChannels> weight = load<kChannels>(weights + in * Layer::kPaddedOut);
#pragma unroll
      for (int p = 0; p < kPixels; ++p) {
        float value = load<1>(inputs[p] + in * kPlane, valid[p]).at[0];
        if constexpr (Layer::kTf32) value = round_to_tf32(value);
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          acc[p * kChannels + c] = fmaf(value, weight.at[c], acc[p * kChannels + c]);
        }
      }
    }
  }
}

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
__device__ __forceinline__ float pool(const float* x, Pixel pixel) {
  constexpr Axis kD = Pool::kD, kH = Pool::kH, kW = Pool::kW;
  if (!pixel.valid) return 0.0f;
  const Span ds = window_span<Pool, kD>(pixel.d);
  const Span hs = window_span<Pool, kH>(pixel.h);
  const Span ws = window_span<Pool, kW>(pixel.w);

  float result = Pool::kMean ? 0.0f : -kInfinity;
  for (int d = ds.begin; d < ds.end; d += kD.dilation) {
    for (int h = hs.begin; h < hs.end; h += kH.dilation) {
      const float* row = x + ((pixel.outer * kD.input + d) * kH.input + h) * kW.input;
      for (int w = ws.begin; w < ws.end; w += kW.dilation) {
        const float value = load<1>(row + w).at[0];
        result = Pool::kMean ? result + value : max_nan(result, value);
      }
    }
  }
  return Pool::kMean ? result / (float(ds.divisor) * hs.divisor * ws.divisor) : result;
}
