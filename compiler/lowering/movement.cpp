// The ops that pick, repeat, reorder or join elements. All but `cat` are views.
#include <algorithm>
#include <numeric>

#include "compiler/lowering/ops.h"
#include "compiler/spec/limits.h"
#include "ir/print.h"

namespace kgen::compiler {
namespace {

using enum ArgumentType;

int read_dim(const Chain& chain, ir::NodeId x, Arguments& args, std::string_view name = "dim") {
  if (chain.rank(x) == 0)
    args.fail(kgen::format("{} needs an axis, but its input is a scalar; unsqueeze it first",
                           args.op_name()));
  return args.axis(name, chain.rank(x));
}

// ---- Slices ----

void fix_batch_along(Chain& chain, ir::NodeId x, int axis) {
  if (chain.batch_axis(x) == axis) chain.fix_batch(x, "it takes a part of the batch");
}

ir::NodeId lower_slice(Chain& chain, ir::NodeId x, Arguments& args) {
  const int axis = read_dim(chain, x, args);
  const int64_t size = chain.shape(x)[axis], step = args.count("step");
  const auto bound = [&](std::string_view name, int64_t usual) {
    const Value* value = args.find(name);
    if (!value) return usual;
    const int64_t given = args.settle(name, value->as_integer(name));
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const int64_t start = bound("start", 0), end = bound("end", size);
  if (start >= end) {
    args.fail(args.find("start") ? "start" : "end",
              kgen::format("this slice is empty: axis {} has {} positions, and it runs from {} to "
                           "{}; give a start below its end",
                           axis, size, start, end));
  }
  const Value* first = args.find("start");
  if (step > 1 || args.find("end") || (first && first->as_integer("start") != 0))
    fix_batch_along(chain, x, axis);
  return chain.slice(x, axis, start, (end - start - 1) / step + 1, step);
}

ir::NodeId lower_select(Chain& chain, ir::NodeId x, Arguments& args) {
  const int axis = read_dim(chain, x, args);
  const int64_t size = chain.shape(x)[axis], index = args.require("index").as_integer("index");
  if (index < -size || index >= size) {
    args.fail("index", kgen::format("index {} is out of range; along axis {} it goes from {} to {}",
                                    index, axis, -size, size - 1));
  }
  fix_batch_along(chain, x, axis);
  return chain.without_axes(chain.slice(x, axis, args.settle("index", (index + size) % size), 1),
                            {axis});
}

ir::NodeId split_into(Chain& chain, ir::NodeId x, int axis, const ir::Shape& sizes) {
  fix_batch_along(chain, x, axis);
  std::vector<ir::NodeId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(chain.slice(x, axis, start, size));
    start += size;
  }
  chain.set_parts(parts);
  return parts.back();
}

// As many of `each` as fit, and then the rest.
ir::Shape equal_parts(int64_t size, int64_t each, const Arguments& args) {
  if ((size - 1) / each >= int64_t{kMaxParts}) {
    args.fail(kgen::format("{} would make {} parts, and the most is {}; reshape the axis instead",
                           args.op_name(), (size - 1) / each + 1, kMaxParts));
  }
  ir::Shape sizes(size / each, each);
  if (size % each != 0) sizes.push_back(size % each);
  return sizes;
}

ir::NodeId lower_chunk(Chain& chain, ir::NodeId x, Arguments& args) {
  const int axis = read_dim(chain, x, args);
  const int64_t size = chain.shape(x)[axis];
  return split_into(chain, x, axis, equal_parts(size, (size - 1) / args.count("chunks") + 1, args));
}

ir::NodeId lower_split(Chain& chain, ir::NodeId x, Arguments& args) {
  const int axis = read_dim(chain, x, args);
  const int64_t size = chain.shape(x)[axis];
  const Value& value = args.require("split_size");
  ir::Shape sizes;
  for (const Value& item : value.as_list("split_size"))
    sizes.push_back(read_integer(item, "split_size", 1, kMaxElements));
  if (sizes.size() > kMaxParts)
    value.fail(kgen::format("split_size has {} sizes, and the most is {}; reshape the axis instead",
                            sizes.size(), kMaxParts));
  if (value.is_number()) sizes = equal_parts(size, sizes.front(), args);
  if (const int64_t sum = std::accumulate(sizes.begin(), sizes.end(), int64_t{0}); sum != size) {
    value.fail(kgen::format(
        "these sizes add up to {}, but axis {} has {} positions; make them add up to that", sum,
        axis, size));
  }
  return split_into(chain, x, axis, args.settle("split_size", sizes));
}

ir::NodeId lower_expand(Chain& chain, ir::NodeId x, Arguments& args) {
  const Value& value = args.require("shape");
  const std::vector<Value> items = value.as_list("shape");
  check_rank(items.size(), value.where);
  const ir::Shape before = chain.shape(x);
  if (items.size() < before.size()) {
    value.fail(kgen::format(
        "shape has {} sizes, but the input is {}; give one for each axis, or -1 to keep it",
        items.size(), ir::to_string(before)));
  }
  const int added = static_cast<int>(items.size() - before.size());
  const std::optional<ir::NodeId> like =
      args.find("like") ? std::optional(read_label(chain, args, "like")) : std::nullopt;
  if (like && (items.empty() || chain.rank(*like) == 0))
    args.fail("like", "like gives the size of the first axis, so both tensors need one");

  x = chain.with_unit_axes(x, added, 0);
  ir::Shape given, shape = chain.shape(x);
  for (int axis = 0; axis < chain.rank(x); ++axis) {
    const bool follows = like && axis == 0;
    given.push_back(
        read_integer(items[axis], "a size", axis < added && !follows ? 1 : -1, kMaxElements));
    const int64_t size = follows              ? chain.shape(*like)[0]
                         : given.back() == -1 ? shape[axis]
                                              : given.back();
    if (size == 0 || (shape[axis] != 1 && size != shape[axis])) {
      items[axis].fail(kgen::format(
          "axis {} of {} cannot expand to {}; only a size of 1 can, and -1 keeps a size",
          axis - added, ir::to_string(before), size));
    }
    if (follows || given.back() == -1) continue;
    shape[axis] = size;
    if (chain.batch_axis(x) == axis)
      chain.fix_batch(x, "it gives the batch a literal size, not -1");
  }
  args.settle("shape", given);
  x = chain.expand(x, shape, chain.batch_axis(x));
  return like ? chain.repeated_like(x, *like) : x;
}

// ---- Permutations ----

// Parts that are views anyway are permuted before they are joined, so that their layers can store
// them where they end up.
ir::NodeId permuted(Chain& chain, ir::NodeId x, const ir::Axes& axes) {
  ir::Node node = chain.node(x);
  const auto* concat = node.as<ir::Concat>();
  const auto is_reshape = [&](ir::NodeId part) { return chain.node(part).is_reshape(); };
  if (!concat || !std::ranges::all_of(node.operands, is_reshape)) return chain.permute(x, axes);
  for (ir::NodeId& part : node.operands) part = chain.permute(part, axes);
  return chain.concat(node.operands,
                      static_cast<int>(std::ranges::find(axes, concat->axis) - axes.begin()));
}

ir::NodeId lower_permute(Chain& chain, ir::NodeId x, Arguments& args) {
  const Value& value = args.require("dims");
  ir::Axes axes;
  for (const Value& item : value.as_list("dims"))
    axes.push_back(read_axis(item, "dims", chain.rank(x)));
  if (!std::ranges::is_permutation(axes, ir::axis_range(0, chain.rank(x)))) {
    value.fail(kgen::format("dims must name each axis of the input, which is {}, once",
                            ir::to_string(chain.shape(x))));
  }
  return permuted(chain, x, args.settle("dims", axes));
}

ir::NodeId lower_transpose(Chain& chain, ir::NodeId x, Arguments& args) {
  const int axis = read_dim(chain, x, args, "dim0");
  ir::Axes axes = ir::axis_range(0, chain.rank(x));
  std::swap(axes[axis], axes[read_dim(chain, x, args, "dim1")]);
  return permuted(chain, x, axes);
}

// [..., C * r * r, H, W] is [..., C, r, r, H, W], which goes to [..., C, H, r, W, r].
ir::NodeId lower_pixel_shuffle(Chain& chain, ir::NodeId x, Arguments& args) {
  const int64_t factor = args.count("upscale_factor");
  ir::Shape shape = chain.shape(x);
  const int channel = chain.rank(x) - 3;
  if (channel < 0 || shape[channel] % factor != 0 || shape[channel] / factor % factor != 0) {
    args.fail("upscale_factor",
              kgen::format("pixel_shuffle takes [..., channels, height, width], with channels that "
                           "the square of {} divides, but its input is {}",
                           factor, ir::to_string(shape)));
  }
  std::optional<int> batch_axis = chain.batch_axis(x);
  if (batch_axis >= channel) {
    chain.fix_batch(x, "it shuffles the batch");
    batch_axis.reset();
  }
  shape[channel] /= factor * factor;
  ir::Shape split = shape;
  split.insert(split.begin() + channel + 1, 2, factor);
  ir::Axes axes = ir::axis_range(0, channel + 1);
  axes.append({channel + 3, channel + 1, channel + 4, channel + 2});
  shape[channel + 1] *= factor;
  shape[channel + 2] *= factor;
  return chain.reshape(chain.permute(chain.reshape(x, split, batch_axis), axes), shape, batch_axis);
}

// ---- Joins ----

// The tensor that the first parts are all the slices of, in order, and how many those are.
std::pair<ir::NodeId, size_t> rejoined(const ir::Graph& graph, llvm::ArrayRef<ir::NodeId> parts,
                                       int axis) {
  const auto* first = graph[parts.front()].as<ir::View>();
  if (!first || first->kind != ir::View::Kind::kSlice) return {parts.front(), 1};
  const ir::NodeId whole = graph[parts.front()].operands[0];
  ir::View next = ir::View::whole_slice(first->starts.size());
  ir::Shape covered = graph[parts.front()].shape;
  for (size_t i = 0; i < parts.size(); ++i) {
    const ir::Node& part = graph[parts[i]];
    if (part.op != ir::Op(next) || part.operands[0] != whole) break;
    covered[axis] = next.starts[axis] += part.shape[axis];
    if (covered == graph[whole].shape) return {whole, i + 1};
  }
  return {parts.front(), 1};
}

// The tensors that were computed, which can then be stored straight into the result.
std::vector<ir::NodeId> simplest_parts(const ir::Graph& graph, llvm::ArrayRef<ir::NodeId> given,
                                       int axis, ElementType type) {
  std::vector<ir::NodeId> parts;
  while (!given.empty()) {
    const auto [part, count] = rejoined(graph, given, axis);
    given = given.drop_front(count);
    const ir::Node& node = graph[part];
    if (node.op == ir::Op(ir::Concat{axis}) && node.type == type &&
        parts.size() + node.operands.size() + given.size() <= kMaxParts) {
      llvm::append_range(parts, node.operands);
    } else {
      parts.push_back(part);
    }
  }
  return parts;
}

ir::NodeId lower_cat(Chain& chain, ir::NodeId, Arguments& args) {
  const Value& list = args.require("tensors");
  const std::vector<Value> labels = list.as_list("tensors");
  if (labels.empty() || labels.size() > kMaxParts)
    list.fail(kgen::format("tensors must list from 1 to {} labels", kMaxParts));
  std::vector<ir::NodeId> parts;
  std::vector<std::string> names;
  for (const Value& label : labels) {
    parts.push_back(chain.labelled(label, "a tensor"));
    names.push_back(label.text);
  }
  args.settle("tensors", names);

  const int axis = read_dim(chain, parts.front(), args);
  ir::Node result = chain.node(parts.front());
  for (size_t i = 1; i < parts.size(); ++i) {
    ir::Shape shape = chain.shape(parts[i]);
    if (axis < std::ssize(shape)) shape[axis] = result.shape[axis];
    if (shape != result.shape) {
      labels[i].fail(
          kgen::format("{} of shape {} does not join {} of shape {}; all sizes must be equal, "
                       "except along axis {}",
                       quote(names[i]), ir::to_string(chain.shape(parts[i])), quote(names[0]),
                       ir::to_string(result.shape), axis));
    }
    result.type = promoted(result, chain.node(parts[i]));
  }
  chain.set_result_type(result.type);
  return chain.concat(simplest_parts(chain.graph(), parts, axis, result.type), axis);
}

}  // namespace

void add_movement_ops(OpTable& table) {
  const auto add = [&](const char* name, std::vector<ArgumentDefinition> arguments, auto* lower) {
    table.push_back({name, std::move(arguments), lower, /*takes_any_type=*/true});
  };
  const ArgumentDefinition dim{"dim", kAxis, 0}, labels{"as", kLabels};
  add("slice", {dim, {"start", kInteger}, {"end", kInteger}, {"step", kCount, 1}}, lower_slice);
  add("select", {required("dim", kAxis), required("index", kInteger)}, lower_select);
  add("chunk", {required("chunks", kCount), dim, labels}, lower_chunk);
  add("split", {required("split_size", kIntegers), dim, labels}, lower_split);
  add("expand", {required("shape", kShape), {"like", kText}}, lower_expand);
  add("permute", {required("dims", kAxes)}, lower_permute);
  add("transpose", {required("dim0", kAxis), required("dim1", kAxis)}, lower_transpose);
  add("pixel_shuffle", {required("upscale_factor", kCount)}, lower_pixel_shuffle);
  add("cat", {required("tensors", kLabels), dim}, lower_cat);
}

}  // namespace kgen::compiler
