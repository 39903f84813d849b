// The ops that look their elements up: by computed positions, or by given indices.
#include <algorithm>
#include <cmath>

#include "compiler/lowering/ops.h"
#include "compiler/spec/limits.h"
#include "ir/map_ops.h"
#include "ir/print.h"

namespace kgen::compiler {
namespace {

using enum ArgumentType;

// Positions and indices are computed as fp32.
void check_countable(int64_t size, const Arguments& args) {
  if (size > kLargestExactInteger) {
    args.fail(
        kgen::format("{} would count to {} along one axis, and its limit is 2^24; split that axis",
                     args.op_name(), size));
  }
}

ir::NodeId clamped(Chain& chain, ir::NodeId position, int64_t size) {
  return chain.map({&ir::map_op("clamp"), {0, static_cast<double>(size - 1)}}, {position});
}

// ---- pad ----

struct Pad {
  int axis;
  int64_t before, after;
};

std::vector<Pad> read_pads(const ir::Shape& shape, Arguments& args) {
  const Value& value = args.require("pad");
  ir::Shape sizes;
  for (const Value& item : value.as_list("pad"))
    sizes.push_back(read_integer(item, "pad", -kMaxElements, kMaxWindowSize));
  if (sizes.size() % 2 != 0 || sizes.size() > 2 * shape.size()) {
    value.fail(kgen::format(
        "pad has {} numbers; give two for each padded axis of {}, from the last axis on",
        sizes.size(), ir::to_string(shape)));
  }
  args.settle("pad", sizes);
  std::vector<Pad> pads;
  for (size_t i = 0; i < sizes.size(); i += 2) {
    const Pad pad{static_cast<int>(shape.size() - 1 - i / 2), sizes[i], sizes[i + 1]};
    if (shape[pad.axis] + std::min<int64_t>(pad.before, 0) + std::min<int64_t>(pad.after, 0) < 1) {
      value.fail(kgen::format("pad leaves nothing of the {} positions of axis {}; cut off less",
                              shape[pad.axis], pad.axis));
    }
    if (pad.before != 0 || pad.after != 0) pads.push_back(pad);
  }
  return pads;
}

ir::NodeId pad_with(double value, Chain& chain, ir::NodeId x, const Pad& pad) {
  if (chain.batch_axis(x) == pad.axis) chain.fix_batch(x, "it pads the batch");
  const int64_t start = std::max<int64_t>(-pad.before, 0);
  x = chain.slice(x, pad.axis, start,
                  chain.shape(x)[pad.axis] - start + std::min<int64_t>(pad.after, 0));
  std::vector<ir::NodeId> parts = {x};
  if (pad.before > 0)
    parts.insert(parts.begin(), chain.filled_like(x, pad.axis, pad.before, value));
  if (pad.after > 0) parts.push_back(chain.filled_like(x, pad.axis, pad.after, value));
  return chain.concat(parts, pad.axis);
}

ir::NodeId padded_positions(Chain& chain, ir::NodeId x, const Pad& pad, bool reflects,
                            const Arguments& args) {
  const int64_t size = chain.shape(x)[pad.axis], padded = size + pad.before + pad.after;
  check_countable(std::max(size, padded), args);
  if (reflects && std::max(pad.before, pad.after) >= size) {
    args.fail("pad", kgen::format("axis {} has {} positions, so it reflects at most {}; pad less",
                                  pad.axis, size, size - 1));
  }
  const ir::NodeId position = chain.map("sub", chain.iota(padded, pad.axis, chain.rank(x)),
                                        static_cast<double>(pad.before));
  if (!reflects) return clamped(chain, position, size);
  const ir::NodeId last = chain.constant(static_cast<double>(size - 1), chain.rank(x));
  return chain.map("sub", last,
                   chain.map("abs", chain.map("sub", chain.map("abs", position), last)));
}

ir::NodeId lower_pad(Chain& chain, ir::NodeId x, Arguments& args) {
  enum Mode { kConstant, kReflect, kReplicate };
  const std::vector<Pad> pads = read_pads(chain.shape(x), args);
  const size_t mode = args.word("mode");
  const ElementType type = chain.type(x);
  const double value = read_fill(chain, type, args);
  if (mode == kConstant) {
    for (const Pad& pad : pads) chain.set_type(x = pad_with(value, chain, x, pad), type);
    return x;
  }
  if (value != 0) args.fail("value", "only mode constant takes a value; remove one of them");
  ir::Axes axes;
  std::vector<ir::NodeId> positions;
  for (const Pad& pad : pads) {
    axes.push_back(pad.axis);
    positions.push_back(padded_positions(chain, x, pad, mode == kReflect, args));
  }
  return axes.empty() ? x : chain.gather(x, axes, positions);
}

// ---- interpolate ----

struct Resize {
  int axis;
  int64_t from, to;
  double scale;  // of positions, from the result to the input
};

// Of the axes that change. One that keeps its size is left as it is, whatever its factor, except by
// PyTorch's nearest mode in 1 and 3 dimensions.
std::vector<Resize> read_resizes(const ir::Shape& shape, bool is_nearest, Arguments& args) {
  const int rank = static_cast<int>(shape.size()) - 2;
  const Value *size = args.find("size"), *factor = args.find("scale_factor");
  if (!size == !factor)
    args.fail(
        "interpolate needs either size or scale_factor, as in `interpolate: {scale_factor: 2}`");

  std::vector<Resize> resizes;
  std::vector<double> factors;
  const ir::Shape sizes = size ? args.sizes("size", rank) : ir::Shape();
  const std::vector<Value> items =
      factor ? read_per_axis(*factor, "scale_factor", rank) : std::vector<Value>();
  for (int i = 0; i < rank; ++i) {
    const auto from = static_cast<double>(shape[2 + i]);
    const double to =
        size ? static_cast<double>(sizes[i])
             : std::floor(from * factors.emplace_back(items[i].as_number("scale_factor")));
    if (!(to >= 1 && to <= kLargestExactInteger)) {
      items[i].fail(kgen::format(
          "scale_factor makes {} positions of {}; it must give from 1 to 2^24", to, from));
    }
    check_countable(shape[2 + i], args);
    if (to != from || (is_nearest && rank != 2 && factor && factors[i] != 1))
      resizes.push_back(
          {2 + i, shape[2 + i], static_cast<int64_t>(to), size ? from / to : 1 / factors[i]});
  }
  if (factor) args.settle("scale_factor", factors);
  return resizes;
}

ir::NodeId resize_by_nearest(Chain& chain, ir::NodeId x, const std::vector<Resize>& resizes) {
  ir::Axes axes;
  std::vector<ir::NodeId> positions;
  for (const auto& [axis, from, to, scale] : resizes) {
    const ir::Map nearest{&ir::map_op("nearest_pixel"), {scale}};
    axes.push_back(axis);
    positions.push_back(
        clamped(chain, chain.map(nearest, {chain.iota(to, axis, chain.rank(x))}), from));
  }
  return chain.gather(x, axes, positions);
}

// The two pixels on either side of each position along an axis, and their shares.
struct Neighbours {
  ir::NodeId pixels[2];
  ir::NodeId shares[2];
};

Neighbours neighbours_along(Chain& chain, int rank, const Resize& resize, bool aligns_corners) {
  const auto& [axis, from, to, scale] = resize;
  ir::NodeId position = chain.iota(to, axis, rank);
  if (aligns_corners) {
    position = chain.map("mul", position,
                         to > 1 ? static_cast<double>(from - 1) / static_cast<double>(to - 1) : 0);
  } else {
    position = chain.map("sub", chain.map("mul", chain.map("add", position, 0.5), scale), 0.5);
  }
  position = clamped(chain, position, from);
  const ir::NodeId low = chain.map("trunc", position), share = chain.map("sub", position, low);
  return {{low, clamped(chain, chain.map("add", low, 1.0), from)},
          {chain.map("sub", chain.constant(1, rank), share), share}};
}

// Blends along the first axis of `rest`, with `pixels` chosen along those before it.
ir::NodeId blend(Chain& chain, ir::NodeId x, const ir::Axes& axes, llvm::ArrayRef<Neighbours> rest,
                 std::vector<ir::NodeId> pixels) {
  if (rest.empty()) return chain.gather(x, axes, pixels);
  ir::NodeId terms[2];
  pixels.emplace_back();
  for (const int side : {0, 1}) {
    pixels.back() = rest.front().pixels[side];
    terms[side] = chain.map("mul", blend(chain, x, axes, rest.drop_front(), pixels),
                            rest.front().shares[side]);
  }
  return chain.map("add", terms[0], terms[1]);
}

ir::NodeId lower_interpolate(Chain& chain, ir::NodeId x, Arguments& args) {
  const int rank = chain.rank(x);
  const auto blended_axes = static_cast<int>(args.word("mode"));  // the words come in that order
  if (rank < 3 || rank > 5 || (blended_axes > 0 && blended_axes != rank - 2)) {
    args.fail("mode", kgen::format("interpolate takes [batch, channels] and 1, 2 or 3 spatial "
                                   "axes, as mode linear, bilinear or "
                                   "trilinear says, but its input is {}",
                                   ir::to_string(chain.shape(x))));
  }
  const std::vector<Resize> resizes = read_resizes(chain.shape(x), blended_axes == 0, args);
  if (blended_axes == 0 && args.find("align_corners") && args.flag("align_corners")) {
    args.fail("align_corners", "mode nearest has no corners to align; remove align_corners");
  }
  const bool aligns_corners = blended_axes > 0 && args.flag("align_corners");
  if (chain.batch_axis(x) >= 2) chain.fix_batch(x, "it resamples the batch");
  if (resizes.empty()) return x;
  if (blended_axes == 0) return resize_by_nearest(chain, x, resizes);

  ir::Axes axes;
  std::vector<Neighbours> neighbours;
  for (const Resize& resize : resizes) {
    axes.push_back(resize.axis);
    neighbours.push_back(neighbours_along(chain, rank, resize, aligns_corners));
  }
  return blend(chain, x, axes, neighbours, {});
}

// ---- embedding ----

ir::NodeId lower_embedding(Chain& chain, ir::NodeId x, Arguments& args) {
  if (chain.type(x) != ElementType::kInt64 && chain.type(x) != ElementType::kInt32) {
    args.fail(
        kgen::format("embedding takes integers, but its input is {}; declare it as in `ids: "
                     "{{shape: [8, 77], dtype: int64}}`",
                     name_of(chain.type(x))));
  }
  const int rank = chain.rank(x);
  const ir::Shape shape = {args.count("num_embeddings"), args.count("embedding_dim")};
  check_countable(shape[0], args);
  check_rank(rank + 1, args.require("embedding_dim").where);
  const ir::NodeId table = chain.weight("weight", shape, ir::Weight::Role::kScale);
  chain.set_result_type(chain.type(table));
  const ir::NodeId wide_table = chain.with_unit_axes(table, rank, 0);
  return chain.without_axes(chain.gather(wide_table, {rank}, {chain.with_unit_axes(x, 0, 2)}),
                            {rank});
}

}  // namespace

// padding_idx only keeps a row out of training, so it has no effect here.
void add_resampling_ops(OpTable& table) {
  table.push_back({"pad",
                   {required("pad", kIntegers),
                    {"mode", kWord, 0, {"constant", "reflect", "replicate"}},
                    {"value", kNumber, 0}},
                   lower_pad,
                   true});
  table.push_back({"interpolate",
                   {{"size", kSizes},
                    {"scale_factor", kNumbers},
                    {"mode", kWord, 0, {"nearest", "linear", "bilinear", "trilinear"}},
                    {"align_corners", kFlag, false}},
                   lower_interpolate});
  table.push_back({"embedding",
                   {required("num_embeddings", kCount),
                    required("embedding_dim", kCount),
                    {"name", kText},
                    {"padding_idx", kInteger}},
                   lower_embedding,
                   true});
}

}  // namespace kgen::compiler
