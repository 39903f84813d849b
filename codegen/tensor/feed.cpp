#include "codegen/tensor/feed.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "codegen/tensor/design.h"
#include "hardware/work.h"

namespace kgen::codegen {
namespace {

constexpr int kL2PromotionBytes = 128;  // a whole line

}  // namespace

int64_t Box::elements() const {
  int64_t count = 1;
  for (const int64_t size : sizes)
    count = std::min(count * std::min(size, kHugeElements), kHugeElements);
  return count;
}

int64_t Box::pitch(int axis) const { return axis == 0 ? 1 : pitch(axis - 1) * sizes[axis - 1]; }

Input::Input(const Axes& given, int element_bytes)
    : axes(given), alignment_bytes(hardware::kSectorBytes) {
  for (const Axis& axis : std::span(axes).subspan(1)) {
    if (!axis.is_unit()) alignment_bytes = std::gcd(alignment_bytes, axis.stride * element_bytes);
  }
  is_nested = axes[0].is_unit() || axes[0].stride == 1;
  axes[0].stride = 1;
  for (int i = 1; i < kBoxRank; ++i) {
    // Only the last axis that is used scales with the batch, and has no fixed size.
    const int64_t span = axes[i - 1].stride * std::max<int64_t>(axes[i - 1].size.fixed, 1);
    if (axes[i].is_unit()) axes[i].stride = round_up(span, alignment_bytes / element_bytes);
    is_nested &= axes[i].stride >= span;
  }
}

bool Feed::serves(const Layer& layer) const {
  if (!is_for(layer) || (layer.has_input_maps && kind != FeedKind::kRows)) return false;
  const Input view = input(layer);
  return view.is_nested && view.alignment_bytes >= kWordBytes;  // the least of a `cp.async`
}

bool Feed::suits_tma(const Layer& layer) const {
  return input(layer).alignment_bytes % kTmaRowAlignmentBytes == 0;
}

runtime::TensorMap Feed::tensor_map(const Design& design, runtime::Pointer input) const {
  runtime::TensorMap map{.base = input,
                         .type = design.map_type(),
                         .box = {design.box.sizes.begin(), design.box.sizes.end()},
                         .swizzle_bytes = design.box.swizzle_bytes,
                         .l2_promotion_bytes = kL2PromotionBytes};
  for (const auto& [size, stride] : design.input.axes) {
    if (!map.sizes.empty()) map.strides_bytes.push_back(stride * design.layer.input_bytes());
    map.sizes.push_back(size);
  }
  return map;
}

std::array<const Feed*, 5> all_feeds() {
  return {&planar_feed(), &linear_feed(), &box_feed(), &rows_feed(), &im2col_feed()};
}

}  // namespace kgen::codegen
