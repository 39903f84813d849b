#include "codegen/kernel/kernel_writer.h"

#include <set>

#include <llvm/ADT/STLExtras.h>
#include "codegen/base/arithmetic.h"
#include "codegen/fusion/emit.h"
#include "ir/geometry.h"
#include "ir/strides.h"

namespace kgen::codegen {
namespace {

constexpr int kPackThreads = 256;

// Of the filter of image number `image`, from the start of its storage.
std::string filter_offset(const ir::Graph& graph, const ir::Node& layer) {
  const ir::NodeId id = layer.operands[1];
  const ir::Shape shape = graph.sample_shape(id);
  std::string text = std::to_string(graph[id].offset);
  if (!layer.as<ir::Contraction>()->has_image_filters) return text;
  int64_t images = 1;
  for (size_t axis = shape.size() - 2; axis-- > 0; images *= shape[axis]) {
    if (shape[axis] > 1)
      text += kgen::format(" + image / {} % {} * {}", images, shape[axis], graph[id].strides[axis]);
  }
  if (!graph[ir::storage_of(graph, id)].batch_axis) return text;
  return text + kgen::format(" + image / {} * {}", images, ir::sample_span(graph, id));
}

std::string destination_name(const Tensor& tensor, size_t number) {
  return tensor.name() + "_out" + (number == 0 ? "" : std::to_string(number));
}

void write_as_lambda(const KernelWriter& writer, std::string_view name,
                     std::string_view parameters) {
  const Layout& layout = writer.scheduled.layout;
  writer.code.open(kgen::format("const auto {} = [=]({}) KGEN_INLINE", name, parameters));
  writer.code.append(
      layout.declarations(layout.at_level(Level::kThread) | layout.at_level(Level::kBlock)));
  writer.epilogue();
  writer.code.close(";");
}

}  // namespace

runtime::Grid grid_of(const Layout& layout) {
  return {.work_items = layout.is_batched() ? runtime::Affine{0, layout.items_per_sample()}
                                            : runtime::Affine{1, 0},
          .items_per_group = layout.items_per_block(),
          .blocks_per_group = static_cast<int>(layout.blocks_per_group())};
}

runtime::Pointer KernelWriter::home(const ir::Node& operand) const {
  runtime::Pointer pointer = storage.home({ir::storage_of(graph, graph.id_of(operand))});
  pointer.offset_bytes.fixed += operand.offset * element_bytes(operand.type);
  return pointer;
}

void KernelWriter::filter_constants() const {
  const auto& op = *root().as<ir::Contraction>();
  const int64_t in = input().shape[1] / op.groups;
  const int64_t out = root().shape[1] / op.groups;
  const int64_t taps = ir::tap_count(op.axes);
  code.line("using Filter = {};", cuda_name(filter().type));
  code.line("static constexpr Offset kGroups = {}, kGroupIn = {}, kGroupOut = {};", op.groups, in,
            out);
  ir::FilterStrides strides = ir::filter_strides(op, in, out);
  if (op.axes.empty() || op.has_image_filters) {
    const int64_t term_stride = filter().strides.back();
    strides = {in * term_stride, filter().strides.end()[-2], term_stride};
  }
  code.line("static constexpr Offset kGroupStride = {}, kOutStride = {}, kInStride = {};",
            strides.group * taps, strides.out * taps, strides.in * taps);
}

runtime::Launch KernelWriter::pack_kernel(std::string_view statement, Signature& reader) const {
  const int64_t floats = scheduled.source->packed_floats(graph, kernel),
                blocks = ceil_div(floats, kPackThreads);
  const runtime::Affine filters = filter_count(graph, root());
  const runtime::Pointer packed =
      kernel.packs_at_launch ? storage.home({.node = kernel.root(), .packed_for = &kernel})
                             : storage.allocate_packed(filters.fixed * floats * kFloatBytes);
  reader.reads("weights", packed);

  runtime::Launch launch{
      .kernel = pack_name(name),
      .threads = kPackThreads,
      .grid = {.work_items = {filters.fixed * blocks, filters.per_sample * blocks}}};
  Signature signature;
  signature.reads("filter", storage.home({ir::storage_of(graph, root().operands[1])}),
                  filter().type);
  signature.writes("packed", packed);
  signature.open_kernel(code, launch);
  code.line("const Offset image = blockIdx.x / {0}, i = blockIdx.x % {0} * {1}ull + threadIdx.x;",
            blocks, kPackThreads);
  code.line("filter += {};\npacked += image * {};", filter_offset(graph, root()), floats);
  code.append(statement);
  code.close("\n");
  return launch;
}

void KernelWriter::open_kernel(Signature signature, runtime::Launch& launch,
                               const Epilogue& further) const {
  const auto type_of = [&](const Tensor& tensor) {
    return tensor.is_partials ? ElementType::kFp32 : graph[tensor.node].type;
  };
  // The pointer says where a part of a join starts, so that layers which differ only in that share
  // their code.
  const auto start_of = [&](const Tensor& tensor, runtime::Pointer pointer) {
    if (!tensor.is_partials)
      pointer.offset_bytes.fixed += graph[tensor.node].offset * element_bytes(type_of(tensor));
    return pointer;
  };
  const Epilogue before = prologue ? prologue->scheduled.epilogue : Epilogue();
  std::set<Tensor> read;
  for (const Value& value :
       llvm::concat<const Value>(before.values, scheduled.epilogue.values, further.values)) {
    const Tensor& tensor = value.access.tensor;
    if ((value.kind == Value::Kind::kLoad || tensor.is_partials) && read.insert(tensor).second) {
      signature.reads(tensor.name(), start_of(tensor, storage.home(tensor)), type_of(tensor));
    }
  }
  std::set<Tensor> written;
  for (const Store& store : llvm::concat<const Store>(before.stores, scheduled.epilogue.stores)) {
    if (!written.insert(store.access.tensor).second) continue;
    size_t number = 0;
    for (const runtime::Pointer& to : storage.destinations(store.access.tensor, at_bind_time)) {
      signature.writes(destination_name(store.access.tensor, number++),
                       start_of(store.access.tensor, to), type_of(store.access.tensor));
    }
  }
  signature.add("unsigned batch", runtime::BatchSize{});
  launch.kernel = name;
  signature.open_kernel(code, launch);
}

void KernelWriter::update(std::string_view lambda, std::string_view loops,
                          const std::optional<Update>& maps) const {
  code.open(
      kgen::format("const auto {} = [=](float* acc, unsigned block, {}, Team<Tile::kTeamThreads> "
                   "team) KGEN_INLINE",
                   lambda, loops));
  if (maps) {
    const Layout& layout = maps->layout;
    code.append(
        layout.declarations(layout.at_level(Level::kThread) | layout.at_level(Level::kBlock)));
    emit_update(code, graph, layout, maps->update, fast_math());
  }
  code.close(";");
}

void KernelWriter::tile_epilogue() const {
  write_as_lambda(*this, "epilogue",
                  "const float* acc, unsigned block, Team<Tile::kTeamThreads> team");
}

void KernelWriter::warp_prologue() const {
  write_as_lambda(*this, "prologue", "unsigned block, Team<32> team");
}

void KernelWriter::epilogue() const {
  const auto destinations = [&](const Tensor& tensor) {
    std::vector<std::string> names(storage.destinations(tensor, at_bind_time).size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = destination_name(tensor, i);
    return names;
  };
  emit_epilogue(code, graph, scheduled.layout, scheduled.epilogue, destinations, fast_math());
}

}  // namespace kgen::codegen
