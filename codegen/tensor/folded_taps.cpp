#include "codegen/tensor/folded_taps.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "codegen/tensor/instruction.h"

namespace kgen::codegen {
namespace {

// A panel as it would be in the filter's first row, and the row that it is in.
std::pair<Panel, int> split_off_row(Panel panel, const Layer& layer, int axis) {
  const int stride = layer.tap_stride(axis);
  const int row = panel.front().tap / stride % static_cast<int>(layer.axes[axis].taps.size());
  for (Quad& quad : panel) {
    if (quad.tap >= 0) quad.tap -= row * stride;
  }
  return {panel, row};
}

}  // namespace

// With a stride, an input row would meet taps that are no neighbours.
bool can_fold_taps(const Layer& layer, const StepShape& step, int axis) {
  if (axis != kHeight && (axis != kDepth || step.splits_depth)) return false;
  const LayerAxis& along = layer.axes[axis];
  return along.taps.size() > 1 && along.step == 1 && along.phases == 1 && step.quad_axis != axis &&
         !step.joins_rows;
}

int64_t count_wide_registers(const Layer& layer, const Tile& tile) {
  constexpr int kRowsInFlight = 2;
  const int axis = tile.step.fold_axis, rows = tile.step.repeats[axis];
  const int64_t parts = std::min<int64_t>(std::ssize(layer.axes[axis].taps), rows);
  return kRowsInFlight * tile.step.repeat_count() / rows * layer.phases() * parts *
         product_registers(tile.out_channels);
}

StageProducts with_folded_taps(const StageProducts& stage, const Layer& layer, int axis) {
  StageProducts folded{.depth = stage.depth, .loads = stage.loads};
  std::map<std::pair<Panel, int>, int> numbers;
  for (const Panel& panel : stage.panels) numbers[split_off_row(panel, layer, axis)] = 0;
  folded.panels.resize(numbers.size());
  for (int next = 0; auto& [key, number] : numbers) number = next++;

  // By fragment, then by the panel in the first row: the accumulator that each panel goes to.
  std::vector<std::map<Panel, std::map<int, int>>> runs(stage.fragments.size());
  for (const ProductRow& row : stage.rows) {
    const std::pair<Panel, int> key = split_off_row(stage.panels[row.panel], layer, axis);
    folded.panels[numbers.at(key)] = stage.panels[row.panel];
    runs[row.fragment][key.first][numbers.at(key)] = row.accumulator;
  }

  auto order = llvm::to_vector(llvm::seq<size_t>(0, stage.fragments.size()));
  const auto row_of = axis == kDepth ? &Word::depth : &Word::height;
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return *stage.fragments[i].front().*row_of; });
  std::map<std::vector<int>, int> sums;
  for (const size_t fragment : order) {
    for (const auto& [first_row, run] : runs[fragment]) {
      const auto targets = llvm::make_second_range(run);
      const auto [sum, is_new] =
          sums.try_emplace(std::vector<int>(targets.begin(), targets.end()), sums.size());
      if (is_new) folded.wide_sums.push_back(sum->first);
      folded.rows.push_back({static_cast<int>(folded.fragments.size()), run.begin()->first,
                             sum->second, static_cast<int>(run.size())});
    }
    folded.fragments.push_back(stage.fragments[fragment]);
  }
  return folded;
}

}  // namespace kgen::codegen
