// Times in a row, as inline SVG. The page's style sheet gives each class its look.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kgen::report {

struct ChartPoint {
  std::optional<double> line_ms;
  std::optional<double> dot_ms;
  double margin_ms = 0;  // about the dot
  std::string dot_class;
  std::string tip;  // shown on hovering
};

struct Chart {
  std::vector<ChartPoint> points;  // evenly spaced
  std::optional<double> floor_ms;
  std::string left_label;
  std::string right_label;
};

// The axis starts at 0, unless the times lie so far apart that they need a logarithmic one.
std::string draw_chart(const Chart& chart);

}  // namespace kgen::report
