// A depthwise layer is bound by memory only if its inputs are reused in registers. A thread holds a
// patch of results from `corner`. It loads each input row once, and feeds it to every result that
// it reaches.
//
// A small filter stays in registers, and all is unrolled. A large one, for which kTapsAtOnce is not
// 0, is taken that many columns at a time, and each weight is loaded for one row of results.
template <typename Layer, Patch kPatch, int kTapsAtOnce>
__device__ __forceinline__ void convolve_depthwise(
    const typename Layer::Element* x, const float* packed, unsigned channel, Pixel corner,
    float (&acc)[kPatch.rows * kPatch.columns * kPatch.channels]) {
  constexpr Axis kD = Layer::kD, kH = Layer::kH, kW = Layer::kW;
  constexpr int kColumns = kPatch.columns, kChannels = kPatch.channels, kVector = kPatch.load_width;
  constexpr bool kIsSmall = kTapsAtOnce == 0;
  constexpr int kTaps = kIsSmall ? kW.taps : kTapsAtOnce;
  constexpr int kParts = (kW.taps + kTaps - 1) / kTaps;
  constexpr int kSkip = kSkipped<kW, kPatch>;
  constexpr int kLoads =
      (kSkip + (kColumns - 1) * kW.stride + (kTaps - 1) * kW.dilation) / kVector + 1;
  constexpr int kLastRow = (kPatch.rows - 1) * kH.stride + (kH.taps - 1) * kH.dilation;
  constexpr int kRowStep = kPatch.rows == 1 ? kH.dilation : 1;
  if (!corner.valid || channel >= Layer::kGroups * Layer::kGroupOut) return;

#pragma unroll 1
  for (int part = 0; part < kD.taps * kParts; ++part) {
    const int tap_d = part / kParts, first_tap = part % kParts * kTaps;
    const int d = input_position<kD, false>(corner.d, tap_d);
    if (d < 0) continue;
    const int top = corner.h * kH.stride - kH.pad_before;
    const int left = corner.w * kW.stride - kW.pad_before - kSkip + first_tap * kW.dilation;
    const auto* origin = x + (corner.start + channel / Layer::kGroupOut * Layer::kChannelStride +
                              d * kD.input_stride + top * kH.input_stride + left * kW.input_stride);
    const float* filter =
        packed + (Offset(tap_d) * kH.taps * kW.taps + first_tap) * Layer::kPaddedOut + channel;

    Floats<kChannels> held[kIsSmall ? kH.taps * kTaps : 1];
    if constexpr (kIsSmall) {
#pragma unroll
      for (int tap = 0; tap < kH.taps * kTaps; ++tap)
        held[tap] = load<kChannels>(filter + tap * Layer::kPaddedOut);
    }

#pragma unroll(kIsSmall ? kLastRow + 1 : 1)
    for (int h = 0; h <= kLastRow; h += kRowStep) {
      float row[kLoads * kVector * kChannels];
#pragma unroll
      for (int w = 0; w < kLoads * kVector; w += kVector) {
        const bool inside = unsigned(top + h) < kH.input && unsigned(left + w) < kW.input;
        const auto vector =
            load<kVector * kChannels>(origin + h * kH.input_stride + w * kW.input_stride, inside);
#pragma unroll
        for (int i = 0; i < kVector * kChannels; ++i) {
          row[w * kChannels + i] = Layer::kTf32 ? round_to_tf32(vector.at[i]) : vector.at[i];
        }
      }

#pragma unroll
      for (int result_row = 0; result_row < kPatch.rows; ++result_row) {
        const int scaled = h - result_row * kH.stride, tap_h = scaled / kH.dilation;
        if (scaled < 0 || scaled % kH.dilation != 0 || tap_h >= kH.taps) continue;
        const float* weights = filter + Offset(tap_h) * kW.taps * Layer::kPaddedOut;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          // Only the last part can be short. A weight of zero would spread NaN.
          if ((kParts - 1) * kTaps + tap >= kW.taps && first_tap + tap >= kW.taps) continue;
          const Floats<kChannels> weight = kIsSmall
                                               ? held[tap_h * kTaps + tap]
                                               : load<kChannels>(weights + tap * Layer::kPaddedOut);
#pragma unroll
          for (int i = 0; i < kColumns * kChannels; ++i) {
            const int c = i % kChannels, w = kSkip + i / kChannels * kW.stride + tap * kW.dilation;
            float& sum = acc[result_row * kColumns * kChannels + i];
            sum = fmaf(row[w * kChannels + c], weight.at[c], sum);
          }
        }
      }
    }
  }
}
