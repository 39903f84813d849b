#include "codegen/tensor/effort.h"

#include <span>

#include "codegen/fusion/values.h"
#include "codegen/tensor/design.h"

namespace kgen::codegen {
namespace {

// Fitted to NVRTC 13.0, which they match within a factor of two. Its time grows with the square of
// a step's size, and in proportion to an epilogue's.
constexpr double kLeastEffort = 0.5;  // the headers, the producer and the packing kernel
constexpr double kStepSizeOfUnitEffort = 1000;
constexpr double kEpilogueSizeOfUnitEffort = 4000;

constexpr int kRoundingSize = 4;    // a fragment's registers
constexpr int kWeightLoadSize = 3;  // a product's, where they come through registers

// Words that TMA would have rounded as it copied them are otherwise rounded in the step.
int fragment_size(const Design& design) {
  const bool copy_would_round = design.summation.map_type == runtime::TensorMap::Type::kTfloat32;
  return design.summation.fragment_size +
         (copy_would_round && !design.uses_tma ? kRoundingSize : 0);
}

// A product names each of its accumulators.
int product_size(const Design& design) {
  const int weights = design.instruction.takes_descriptors ? 0 : kWeightLoadSize;
  return (design.tile.out_channels / kChannelUnit + weights) * design.summation.products;
}

}  // namespace

double step_effort(const Design& design) {
  const std::span<const StageProducts> stages = design.products->stages;
  const bool is_loop = loops_over_planes(design.layer, design.tile.step);
  int64_t size = 0;
  for (const StageProducts& stage : is_loop ? stages.first(1) : stages) {
    size += std::ssize(stage.fragments) * fragment_size(design);
    for (const ProductRow& row : stage.rows) size += row.panels * product_size(design);
  }
  const double units = static_cast<double>(size) / kStepSizeOfUnitEffort;
  return kLeastEffort + units * units;
}

double compile_effort(const ir::Graph& graph, const Design& design, const Layout& layout,
                      const Epilogue& epilogue) {
  int64_t size = 0;
  for (const Value& value : epilogue.values) size += code_size(graph, layout, value);
  return step_effort(design) + static_cast<double>(size) / kEpilogueSizeOfUnitEffort;
}

}  // namespace kgen::codegen
