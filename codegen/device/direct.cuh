// Contractions of any shape, straight from global memory.

// Reorders a filter to [tap][input channel of the group][output channel, padded], so that a thread
// loads its output channels as one vector and a warp's loads coalesce.
template <typename Layer>
__device__ void pack_direct(const typename Layer::Filter* filter, float* packed, Offset i) {
  constexpr Offset kTaps = Offset{1} * Layer::kD.taps * Layer::kH.taps * Layer::kW.taps;

  const Offset out = i % Layer::kPaddedOut;
  const Offset in = i / Layer::kPaddedOut % Layer::kGroupIn;
  const Offset tap = i / Layer::kPaddedOut / Layer::kGroupIn;
  if (tap >= kTaps) return;

  const float weight =
      filter_at<Layer>(filter, out / Layer::kGroupOut, out % Layer::kGroupOut, in, tap);
  if constexpr (kIsSame<typename Layer::Element, float>) {
    packed[i] = Layer::kTf32 ? round_to_tf32(weight) : weight;
  } else {
    packed[i] = round_to<typename Layer::Element>(weight);
  }
}

// acc[pixel * kChannels + c] for the kChannels output channels from `channel`, all in one group.
template <typename Layer, int kChannels, int kPixels>
__device__ __forceinline__ void contract(const typename Layer::Element* x, const float* packed,
                                         unsigned channel, const Pixel (&pixels)[kPixels],
                                         float (&acc)[kPixels * kChannels]) {
  constexpr Axis kD = Layer::kD, kH = Layer::kH, kW = Layer::kW;
  if (channel >= Layer::kGroups * Layer::kGroupOut) return;

#pragma unroll 1
  for (int tap = 0; tap < kD.taps * kH.taps * kW.taps; ++tap) {
    const typename Layer::Element* inputs[kPixels];
    bool valid[kPixels], any_valid = false;
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      const Pixel pixel = pixels[p];
      const int d = input_position<kD, Layer::kTransposed>(pixel.d, tap / kW.taps / kH.taps);
      const int h = input_position<kH, Layer::kTransposed>(pixel.h, tap / kW.taps % kH.taps);
      const int w = input_position<kW, Layer::kTransposed>(pixel.w, tap % kW.taps);
      inputs[p] = x + pixel.start +
                  channel / Layer::kGroupOut * Layer::kGroupIn * Layer::kChannelStride +
                  d * kD.input_stride + h * kH.input_stride + w * kW.input_stride;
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
        float value = load<1>(inputs[p] + in * Layer::kChannelStride, valid[p]).at[0];
        if constexpr (Layer::kTf32) value = round_to_tf32(value);
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          acc[p * kChannels + c] = fmaf(value, weight.at[c], acc[p * kChannels + c]);
        }
      }
    }
  }
}
