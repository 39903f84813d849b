// Packs a filter for the tensor cores, as the panels that product.cuh describes.

// Which weights make up four terms of a panel: those of one tap and channel, and of the three that
// follow it along the axis that a fragment's lanes span. A negative tap stands for zeros.
struct Quad {
  int tap, channel;
};

// The output channel of a product's column. A lane has columns 8j + 2q and 8j + 2q + 1, and they
// are dealt out so that it gets Panels::kChannelRun neighbouring channels, to store as one vector.
template <typename Panels>
__device__ __forceinline__ unsigned channel_of(unsigned column) {
  constexpr unsigned kRun = Panels::kChannelRun;
  return column / (4 * kRun) * (4 * kRun) + column % 8 / 2 * kRun + column / 8 % (kRun / 2) * 2 +
         column % 2;
}

// Rounds a filter and lays it out as shared memory will hold it, one slice of channels after
// another. For each panel of a step, `quads` has two entries; in 16 bits, then two for the high
// halves.
template <typename Layer, typename Panels>
__device__ void pack_panels(const typename Layer::Filter* filter, const Quad* quads, float* packed,
                            Offset i) {
  constexpr unsigned kGroupSlices = Panels::kSlices / Layer::kGroups;
  constexpr unsigned kWordTerms = 4 / sizeof(typename Panels::Element);

  const unsigned word = i % 8, row = i / 8 % Panels::kOutChannels;
  const unsigned panel = i / 8 / Panels::kOutChannels % Panels::kSlicePanels;
  const Offset slice = i / 8 / Panels::kOutChannels / Panels::kSlicePanels;
  if (slice >= Panels::kSlices) return;

  const unsigned step = panel / Panels::kStepPanels;
  const auto weight = [&](unsigned half) {
    const Quad quad =
        quads[(panel % Panels::kStepPanels / Panels::kWeightParts * kWordTerms + half) * 2 +
              word / 4];
    if (quad.tap < 0) return 0.0f;
    return filter_at<Layer>(
        filter, slice / kGroupSlices,
        slice % kGroupSlices * Panels::kOutChannels + channel_of<Panels>(row),
        step / Panels::kLoopedTaps * Panels::kStepInChannels + quad.channel +
            word % 4 * Panels::kQuadChannelStride,
        step % Panels::kLoopedTaps + quad.tap + word % 4 * Panels::kQuadTapStride);
  };
  float& to = packed[slice * Panels::kSlicePanels * Panels::kOutChannels * 8 +
                     weight_offset<Panels>(panel, row, word)];
  if constexpr (kWordTerms == 1) {
    to = tf32_part(weight(0), panel % Panels::kWeightParts);
  } else {
    to = __uint_as_float(Panels::Element::pack(weight(0), weight(1)));
  }
}
