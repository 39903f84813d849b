#include "codegen/plain/pixels.h"

#include <llvm/ADT/STLExtras.h>

#include "codegen/fusion/emit.h"
#include "ir/strides.h"

namespace kgen::codegen {

using ir::Index;

void write_axes(const KernelWriter& writer, llvm::ArrayRef<ir::WindowAxis> axes) {
  const ir::Node& node = writer.root();
  writer.code.line("using Element = {};", cuda_name(writer.input().type));
  for (size_t i = 0; i < 3; ++i) {
    const size_t from_end = 2 - i;
    const bool is_there = from_end < axes.size();
    const ir::WindowAxis axis = is_there ? axes.rbegin()[from_end] : ir::WindowAxis{};
    const auto size = [&](const ir::Node& of) {
      return is_there ? of.shape.rbegin()[from_end] : 1;
    };
    writer.code.line("static constexpr Axis k{} = {{{}, {}, {}, {}, {}, {}, {}, {}}};", "DHW"[i],
                     size(writer.input()), size(node), axis.size, axis.stride, axis.dilation,
                     axis.pad_before, axis.pad_after,
                     is_there ? writer.input().strides.rbegin()[from_end] : 0);
  }
}

void write_pixels(const KernelWriter& writer, size_t outer_axes, size_t rank,
                  ir::VariableSet factors, bool in_any_column) {
  const Layout& layout = writer.scheduled.layout;
  const ir::Shape shape = writer.graph.sample_shape(writer.kernel.root());
  ir::Position position = writer.kernel.domain.positions.at(writer.kernel.root());
  if (outer_axes + rank < shape.size()) position[outer_axes] = {};  // a layer's channel

  ir::Position bounded = position;
  if (in_any_column) bounded.back() = {};
  std::vector<Bound> bounds = layout.edges(bounded, shape);
  llvm::append_range(bounds, layout.batch_edge());
  const ir::Node& input = writer.input();
  Index start =
      layout.axis(Layout::kSample).index * ir::sample_span(writer.graph, writer.graph.id_of(input));
  start += layout.locate(
      ir::offset_at({position.begin(), position.begin() + outer_axes}, input.strides));

  std::string list;
  layout.for_each_register(factors, layout.origin(), [&](const Coordinates& at) {
    const std::vector<std::string> inside = comparisons(layout, bounds, at);
    list += kgen::format("    {{{}, {}", inside.empty() ? "true" : join(inside, " && "),
                         layout.text(layout.at(start, at)));
    for (size_t from_end = 3; from_end-- > 0;) {
      const Index index = from_end < rank ? layout.locate(position.rbegin()[from_end]) : Index();
      list += kgen::format(", int({})", layout.text(layout.at(index, at)));
    }
    list += "},\n";
  });
  writer.code.line("const Pixel pixels[] = {{\n{}}};", list);
}

}  // namespace kgen::codegen
