#include "compiler/segments.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "compiler/lowering/lower.h"

namespace kgen::compiler {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

std::string conv(const std::string& name, const std::string& more = "") {
  return kgen::format("conv2d: {{name: {}, out_channels: 8, kernel_size: 1{}}}", name, more);
}

Segments cut(const std::vector<std::string>& ops, const std::string& more = "") {
  return cut_into_segments(lower(parse_spec(
      kgen::format("inputs: {{x: [2, 8, 8, 8]}}\nops: [{}]\n{}", join(ops, ", "), more))));
}

// The spec's ops in each step.
std::vector<std::string> ops_of(const Segments& segments) {
  std::vector<std::string> texts;
  for (const Step& step : segments.steps) {
    texts.push_back(join(segments.distinct[step.segment].graph.origins, " ",
                         [](const ir::Origin& origin) { return origin.op; }));
  }
  return texts;
}

TEST(Segments, AChainWithOneLayerOrNoneIsLeftWhole) {
  const Segments one = cut({"relu", conv("a"), "max_pool2d: 2", "softmax: 1", "flatten"});
  EXPECT_THAT(ops_of(one), ElementsAre("relu conv2d max_pool2d softmax flatten"));
  EXPECT_THAT(one.distinct[0].layers, ElementsAre("a"));
  EXPECT_EQ(cut({"relu", "softmax: 1"}).distinct[0].name(), "relu");
}

TEST(Segments, AResidualJoinsTheLaterOfItsLayers) {
  const Segments segments = cut({conv("main"), "relu: {as: a}", conv("shortcut", ", input: x"),
                                 "add: a", "max_pool2d: 2", conv("next")});
  EXPECT_THAT(ops_of(segments), ElementsAre("conv2d relu", "conv2d add max_pool2d", "conv2d"));
  EXPECT_THAT(segments.steps[1].inputs, SizeIs(2));
}

TEST(Segments, WhatFollowsNoLayerGoesWithItsFirstReader) {
  const Segments excited = cut({"tanh", conv("a"), "relu: {as: t}", "adaptive_avg_pool2d: 1",
                                conv("squeeze"), "sigmoid", "mul: t", conv("project")});
  EXPECT_THAT(ops_of(excited),
              ElementsAre("tanh conv2d relu adaptive_avg_pool2d", "conv2d sigmoid", "mul conv2d"));
  EXPECT_THAT(excited.steps[0].results, SizeIs(2));
}

TEST(Segments, RepeatsAreOneSegmentWhateverTheirNames) {
  const Segments segments = cut({conv("a"), "relu", conv("b"), "relu", conv("c"), "gelu"});
  ASSERT_THAT(segments.distinct, SizeIs(2));
  EXPECT_THAT(segments.distinct[0].layers, ElementsAre("a", "b"));
  EXPECT_NE(segments.steps[0].weights, segments.steps[1].weights);
  EXPECT_EQ(segments.distinct[0].definition, cut({conv("other"), "relu"}).distinct[0].definition);
}

TEST(Segments, ImagesWithOddRowsPassInChannelsLast) {
  const auto format_between_layers = [](int width) {
    const Segments segments = cut_into_segments(lower(parse_spec(
        kgen::format("inputs: {{x: [2, 8, 6, {}]}}\nops: [{}, {}]", width, conv("a"), conv("b")))));
    return segments.distinct.front().graph.outputs.front().format;
  };
  EXPECT_EQ(format_between_layers(8), MemoryFormat::kContiguous);
  EXPECT_EQ(format_between_layers(6), MemoryFormat::kChannelsLast);
}

TEST(Segments, ADefinitionTellsWhichTensorIsWhich) {
  std::set<std::string> definitions;
  for (const char* last : {"sub: a", "sub: x", "sub: {input: a, other: b}"}) {
    definitions.insert(
        cut({conv("a", ", as: a"), conv("b", ", as: b"), last}).distinct[1].definition);
  }
  EXPECT_THAT(definitions, SizeIs(3));
}

TEST(Segments, ReshapesAndUnusedLayersCostNothing) {
  const Segments segments =
      cut({conv("a", ", as: a"), conv("unused"), "flatten: {input: a, start_dim: 1}",
           "linear: {name: fc, out_features: 4}"});
  EXPECT_THAT(ops_of(segments), ElementsAre("conv2d", "linear"));
  EXPECT_THAT(segments.distinct[1].definition, HasSubstr("input \"\" : [2*, 512]"));
}

TEST(Segments, AnOutputIsWrittenOnceEvenIfALaterLayerReadsIt) {
  const Segments segments =
      cut({conv("a", ", as: early"), conv("b", ", as: late")}, "outputs: [late, early, x]");
  ASSERT_THAT(segments.steps[0].results, SizeIs(1));
  EXPECT_EQ(segments.steps[0].results[0].output, 1);
  EXPECT_THAT(segments.steps[1].results, SizeIs(2));
}

TEST(Segments, TinyValuesSurviveForALaterSegmentThatMagnifiesThem) {
  const auto first_definition = [](const std::string& last) {
    return cut({conv("a"), "sigmoid: {as: s}", conv("b"), last}).distinct[0].definition;
  };
  EXPECT_THAT(first_definition("div: s"), HasSubstr("exact_sigmoid"));
  EXPECT_THAT(first_definition("add: s"), Not(HasSubstr("exact_sigmoid")));
}

}  // namespace
}  // namespace kgen::compiler
