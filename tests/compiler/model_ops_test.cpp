// What the ops of whole models make of types and of the batch, and what they refuse.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "compiler/lowering/filled_in.h"
#include "compiler/lowering/lower.h"
#include "ir/print.h"
#include "ir/reference/evaluate.h"
#include "support/format.h"

namespace kgen::compiler {
namespace {

using enum ElementType;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Spec spec_of(const std::string& ops) {
  return parse_spec(
      "inputs: {x: [2, 4, 6], y: [2, 5, 7], h: {shape: [2, 4, 6], dtype: fp16}, i: {shape: [2, 4, "
      "6], dtype: int32},\n"
      "         m: {shape: [2, 4, 6], dtype: bool}}\nparams: {p: [1, 1, 6], w: [6, 3]}\n"
      "ops: [" +
      ops + "]");
}

ElementType type_of(const Spec& spec) {
  const ir::Graph graph = lower(spec);
  return graph[graph.outputs[0].node].type;
}

TEST(ModelOps, ResultsHavePyTorchsTypes) {
  const std::pair<const char*, ElementType> cases[] = {
      {"add: {input: i, other: 2}", kInt32},
      {"add: {input: i, other: 2.0}", kFp32},
      {"div: {input: i, other: 2}", kFp32},
      {"mul: {input: m, other: 2}", kInt64},
      {"mul: {input: h, other: i}", kFp16},
      {"mul: {input: m, other: i}", kInt32},
      {"exp: {input: i}", kFp32},
      {"clamp: {input: i, min: 0}", kInt32},
      {"clamp: {input: i, min: 0.5}", kFp32},
      {"sum: {input: m}", kInt64},
      {"lt: {input: h, other: x}", kBool},
      {"where: {input: h, condition: m, other: 0.5}", kFp16},
      {"cat: {tensors: [h, x], dim: 1}", kFp32},
      {"pad: {input: m, pad: [1, 1, 1, 1]}", kBool},
      {"embedding: {input: i, num_embeddings: 9, embedding_dim: 3}", kFp32}};
  for (const auto& [ops, type] : cases) {
    EXPECT_EQ(type_of(spec_of(ops)), type) << ops;
    EXPECT_EQ(ir::print(lower(parse_spec(filled_in(spec_of(ops)).dump()))),
              ir::print(lower(spec_of(ops))))
        << ops;
  }
}

TEST(ModelOps, IntegersThatBecomeTheSpecsFloatsFollowItsType) {
  const auto halved = [](const char* ops) {
    return type_of(with_overrides(spec_of(ops), {.dtype = kBf16}));
  };
  EXPECT_EQ(halved("to: {input: m, dtype: fp32}"), kBf16);
  EXPECT_EQ(halved("to: {input: m, dtype: fp16}"), kFp16);
  EXPECT_EQ(halved("to: fp32"), kFp32);
}

TEST(ModelOps, TestsTellEqualFromLessAndAndFromOr) {
  const std::vector<float> x = {0, 0, 2, 2}, y = {0, 2, 0, 2};
  const std::pair<const char*, std::vector<double>> cases[] = {
      {"eq", {1, 0, 0, 1}},          {"ne", {0, 1, 1, 0}},        {"lt", {0, 1, 0, 0}},
      {"le", {1, 1, 0, 1}},          {"gt", {0, 0, 1, 0}},        {"ge", {1, 0, 1, 1}},
      {"logical_and", {0, 0, 0, 1}}, {"logical_or", {0, 1, 1, 1}}};
  for (const auto& [op, expected] : cases) {
    const Spec spec = parse_spec(kgen::format("inputs: {{x: [4], y: [4]}}\nops: [{}: y]", op));
    EXPECT_EQ(ir::evaluate(lower(spec), {{"x", x}, {"y", y}})[0].values, expected) << op;
  }
}

TEST(ModelOps, ConversionsTruncateAndTest) {
  const std::vector<float> x = {-1.75, -0.0, 0.5, 3};
  const auto converted = [&](const char* type) {
    return ir::evaluate(lower(parse_spec(kgen::format("inputs: {{x: [4]}}\nops: [to: {}]", type))),
                        {{"x", x}})[0]
        .values;
  };
  EXPECT_THAT(converted("int64"), ElementsAre(-1, 0, 0, 3));
  EXPECT_THAT(converted("bool"), ElementsAre(1, 0, 1, 1));
}

TEST(ModelOps, AStepSeesWhatPyTorchWouldHaveStored) {
  const auto result = [](const char* type, const char* ops, std::vector<float> x) {
    const std::string text = kgen::format("dtype: {}\ninputs: {{x: [2]}}\nops: [{}]", type, ops);
    return ir::evaluate(lower(parse_spec(text)), {{"x", x}})[0].values;
  };
  for (const char* type : {"fp32", "fp16", "bf16"}) {
    EXPECT_THAT(result(type, "eq: 0.1", {0.1F, 1}), ElementsAre(1, 0)) << type;
    EXPECT_THAT(result(type, "gt: 0.1", {0.1F, 1}), ElementsAre(0, 1)) << type;
    EXPECT_THAT(result(type, "mul: 10, to: int64", {0.7F, 0.9F}), ElementsAre(7, 9)) << type;
  }
  EXPECT_THAT(result("bf16", "eq: -10000", {-10000, 0}), ElementsAre(1, 0));
}

TEST(ModelOps, TheBatchStaysFreeUnlessAnOpMixesIt) {
  const std::string moved = "transpose: {dim0: 0, dim1: 1}, ",
                    back = ", transpose: {dim0: 0, dim1: 1}";
  const std::pair<std::string, const char*> cases[] = {
      {moved + "softmax: 0" + back, ""},
      {moved + "reshape: [-1, 6], linear: 6, reshape: [4, -1, 6]" + back, ""},
      {moved + "reshape: [4, -1, 3]" + back, ""},
      {"expand: {input: p, shape: [-1, 3, -1], like: x, as: e}, cat: {tensors: [e, x], dim: 1}",
       ""},
      {"slice: {dim: 0}, matmul: w, pad: [1, 1, 2, 0]", ""},
      {moved + "relu", "its result is an output, and the batch is not that one's first axis"},
      {moved + "reshape: [4, 2, -1]" + back, "its -1 is not on the axis that holds the batch"},
      {moved + "softmax: 1" + back, "it reduces over the batch"},
      {"slice: {dim: 0, end: 2}", "it takes a part of the batch"},
      {"cat: {tensors: [x, x]}", "it joins along the batch"},
      {"pad: [0, 0, 0, 0, 1, 0]", "it pads the batch"},
      {"expand: [2, -1, -1]", "it gives the batch a literal size, not -1"}};
  for (const auto& [ops, reason] : cases) {
    EXPECT_EQ(lower(spec_of(ops)).fixed_batch.value_or(ir::FixedBatch()).reason, reason) << ops;
  }
}

TEST(ModelOps, NearestPixelsFollowTheFactorAndNotTheSizes) {
  const std::vector<float> x = {0, 1, 2, 3, 4, 5};
  const auto resized = [&](double factor) {
    const std::string text =
        kgen::format("inputs: {{x: [1, 1, 6]}}\nops: [interpolate: {{scale_factor: {}}}]", factor);
    return ir::evaluate(lower(parse_spec(text)), {{"x", x}})[0].values;
  };
  EXPECT_THAT(resized(2.15), ElementsAre(0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5));
  EXPECT_THAT(resized(1.16), ElementsAre(0, 0, 1, 2, 3, 4));
}

TEST(ModelOps, RefusalsNameThePlaceAndTheFix) {
  struct Refusal {
    const char* ops;
    const char* at;  // the text that the message points to
    const char* words;
  };
  const Refusal cases[] = {
      {"slice: {dim: 1, start: 9}", "9", "this slice is empty: axis 1 has 4 positions"},
      {"slice: {dim: 3}", "3", "dim 3 is out of range"},
      {"select: {dim: 1, index: -5}", "-5", "it goes from -4 to 3"},
      {"split: {split_size: [1, 2], dim: 1}", "[1, 2]", "add up to 3, but axis 1 has 4"},
      {"chunk: {chunks: 3, dim: 1, as: [a, b, c]}", "[a", "makes 2 parts here, but `as` has 3"},
      {"cat: {tensors: [x, y], dim: 1}", "y]",
       "'y' of shape [2, 5, 7] does not join 'x' of shape [2, 4, 6]"},
      {"permute: [0, 1, 1]", "[0", "name each axis of the input, which is [2, 4, 6], once"},
      {"expand: [-1, 8, -1]", "8", "only a size of 1 can"},
      {"pad: [1, 2, 3]", "[1", "give two for each padded axis"},
      {"pad: {pad: [6, 0], mode: reflect}", "[6", "reflects at most 5"},
      {"interpolate: {size: 3, mode: bilinear}", "bilinear", "its input is [2, 4, 6]"},
      {"pad: {input: i, pad: [1, 0], value: -.inf}", "-.inf", "int32 cannot hold -inf"},
      {"pixel_shuffle: 2", "2", "the square of 2 divides"},
      {"matmul: y", "y", "they are 6 and 5; transpose"},
      {"matmul: {other: h}", "h}", "its input is fp32 and 'h' is fp16"},
      {"masked_fill: {mask: i, value: 0}", "i,", "mask must be booleans, but 'i' is int32"},
      {"embedding: {num_embeddings: 4, embedding_dim: 2}", "embedding", "dtype: int64"},
      {"linear: {input: i, out_features: 2}", "linear", "takes floats, but its input is int32"},
      {"scaled_dot_product_attention: {key: x, value: x, attn_mask: p}", "p}",
       "cannot broadcast [2, 4, 4]"}};
  for (const auto& [ops, at, words] : cases) {
    const std::string place = kgen::format("spec.yaml:4:{}:", std::string_view(ops).find(at) + 7);
    EXPECT_THAT([&] { lower(spec_of(ops)); },
                ::testing::ThrowsMessage<InputError>(AllOf(HasSubstr(place), HasSubstr(words))))
        << ops;
  }
}

}  // namespace
}  // namespace kgen::compiler
