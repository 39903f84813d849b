// The commands on a model of several layers.
#include <set>

#include "runtime/program/program_file.h"
#include "tests/cli/fixture.h"
#include "tuner/check/emulation.h"

namespace kgen::cli {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class Models : public Cli {
 protected:
  Models() { write_model("net.yaml"); }

  // Four layers, of which the second and third are alike.
  void write_model(const std::string& file, const std::string& prefix = "", int classes = 10) {
    scratch_.write(file, kgen::format(R"(inputs: {{x: [4, 8, 8, 8]}}
ops:
  - conv2d: {{name: {0}stem, out_channels: 16, kernel_size: 1}}
  - relu: {{as: a}}
  - conv2d: {{name: {0}one, out_channels: 16, kernel_size: 1}}
  - add: {{other: a, as: b}}
  - conv2d: {{name: {0}two, out_channels: 16, kernel_size: 1}}
  - add: b
  - flatten: {{start_dim: 1}}
  - linear: {{name: {0}fc, out_features: {1}}}
)",
                                      prefix, classes));
  }

  static std::vector<json> each(const json& result, const char* member) {
    std::vector<json> values;
    for (const json& segment : result.at("segments")) values.push_back(segment.at(member));
    return values;
  }
};

TEST_F(Models, EachDistinctSegmentIsTunedOnceUnderNoName) {
  const json first = kgen_json("tune net.yaml");
  EXPECT_EQ(json(each(first, "layers")), json::parse(R"([["stem"], ["one", "two"], ["fc"]])"));
  EXPECT_THAT(each(first, "repeats"), ElementsAre(1, 2, 1));
  EXPECT_THAT(each(first, "cache_hit"), Each(false));
  EXPECT_EQ(first["candidates"]["compiled"], 3);
  EXPECT_EQ(first["kernels"][2]["name"], "two/conv_0");
  EXPECT_EQ(kgen_json("tune net.yaml")["manifest"], first["manifest"]);

  write_model("renamed.yaml", "net.");
  const json renamed = kgen_json("tune renamed.yaml");
  EXPECT_THAT(each(renamed, "cache_hit"), Each(true));
  EXPECT_EQ(renamed["segments"][0]["name"], "net.stem");
  const tuner::Reference reference = prepare("renamed.yaml", 3);
  EXPECT_EQ(kgen_json(run("renamed.yaml"))["chosen_by"], "cache");
  expect_output(reference);

  write_model("wider.yaml", "", 12);
  EXPECT_THAT(each(kgen_json("tune wider.yaml"), "cache_hit"), ElementsAre(true, true, false));
  EXPECT_THAT(kgen("cache list").out, AllOf(HasSubstr("wider"), Not(HasSubstr("stem"))));
  const std::string manifest = first["manifest"];
  for (const char* format : {"text", "markdown", "html"}) {
    EXPECT_THAT(kgen("report " + manifest + " --format " + format).out, HasSubstr("one and two"));
  }
}

TEST_F(Models, AChainOfOneSegmentSharesItsWinnerToo) {
  kgen_json("tune maps.yaml");
  scratch_.write("other.yaml", "inputs: {y: [4, 3, 10]}\nparams: {g: [3, 1]}\nops: [mul: g, relu]");
  EXPECT_EQ(kgen_json("tune other.yaml")["cache_hit"], true);
  kgen_json("cache export other.yaml --allow-estimated --output other.kgen");
  EXPECT_EQ(runtime::read_program_file(scratch_ / "other.kgen")[0].inputs[0].name, "y");
}

TEST_F(Models, AProgramHoldsEachKernelOnceAndIsTheSameFromTheCache) {
  EXPECT_THAT(each(kgen_json("compile net.yaml --output cold.kgen"), "cache_hit"), Each(false));
  const json warm = kgen_json("compile net.yaml --output warm.kgen");
  EXPECT_THAT(each(warm, "cache_hit"), Each(true));
  EXPECT_EQ(warm["chosen_by"], "model");
  EXPECT_EQ(read("cold.kgen"), read("warm.kgen"));

  const runtime::Program program = runtime::read_program_file(scratch_ / "warm.kgen").front();
  std::set<std::string> cubins;
  for (const runtime::Module& module : program.modules) cubins.insert(module.cubin);
  EXPECT_EQ(cubins.size(), program.modules.size());
  EXPECT_EQ(program.launches[1].module, program.launches[2].module);
  // Two of the three results are live at once.
  EXPECT_EQ(program.linkage->passed_bytes.per_sample, 2 * 16 * 8 * 8 * 4);

  kgen_json("emit net.yaml --out stages");
  EXPECT_THAT(read("stages/net.plan"), HasSubstr("segment 1: one, two"));
  EXPECT_THAT(read("stages/segment_1/conv_0.cu"), HasSubstr("conv_0"));
  EXPECT_EQ(kgen_json("profile net.yaml")["kernels"].size(), program.launches.size());
}

TEST_F(Models, PackingTakesAFewLaunchesHoweverManyLayersThereAre) {
  std::string ops;
  for (int channels = 3; channels < 9; ++channels) {
    ops += kgen::format(
        "conv1d: {{out_channels: {0}, kernel_size: 1}}, batch_norm, "
        "layer_norm: 5, conv1d: {{out_channels: {0}, kernel_size: 1}}, ",
        channels);
  }
  scratch_.write("deep.yaml", "inputs: {x: [2, 3, 5]}\ndtype: fp16\nparams: {p: [7, 5]}\nops: [" +
                                  ops +
                                  "{relu: {as: y}}, softmax: {input: p, dim: 0}, amax: 0, add: y]");
  EXPECT_LE(kgen_json("explain deep.yaml --variant plain")["bind_launches"], 4);

  kgen_json("compile deep.yaml --variant plain --output deep.kgen");
  runtime::Program program = runtime::read_program_file(scratch_ / "deep.kgen").front();
  EXPECT_GT(program.bind_launches.size(), 12);
  const tuner::Tensors tensors = prepare("deep.yaml", 2).tensors;
  const std::vector<float> merged = tuner::run_on_emulator(program, tensors).front().values;
  program.merged_binds.reset();
  EXPECT_EQ(merged, tuner::run_on_emulator(program, tensors).front().values);
}

TEST_F(Models, ASegmentFarAboveItsFloorIsToldOfWithTheCause) {
  const auto warning = [&](const std::string& shape, const std::string& op,
                           const std::string& more = "") {
    scratch_.write("slow.yaml", kgen::format("inputs: {{x: {}}}\nops: [{}]", shape, op));
    return kgen("explain slow.yaml " + more).err;
  };
  const std::string dense = "conv2d: {name: wide, out_channels: 64, kernel_size: 3}";
  const auto is_silent = ::testing::Not(HasSubstr("is estimated at"));  // but for its progress
  EXPECT_THAT(warning("[64, 64, 56, 56]", dense), is_silent);
  EXPECT_THAT(warning("[64, 64, 56, 56]", dense, "--variant plain"),
              AllOf(HasSubstr("wide is estimated at"), HasSubstr("--variant chose so")));
  EXPECT_THAT(warning("[1, 8, 9, 9]", dense, "--variant plain"), is_silent);  // it is short
  EXPECT_THAT(
      warning("[64, 128, 56, 56]", "conv2d: {out_channels: 128, kernel_size: 31, groups: 128}"),
      HasSubstr("a depthwise layer has no sum over channels"));
}

TEST_F(Models, TheEstimateIsThatOfItsSegmentsApart) {
  const std::string conv =
      "conv2d: {name: conv, out_channels: 64, kernel_size: 3, padding: 1}, relu, max_pool2d: 2";
  const std::string fc = "linear: {name: fc, out_features: 128}";
  const auto estimate_ms = [&](const std::string& shape, const std::string& ops) {
    scratch_.write("part.yaml", kgen::format("inputs: {{x: {}}}\nops: [{}]", shape, ops));
    return kgen_json("explain part.yaml")["estimated_ms"].get<double>();
  };
  // Its halves want different plans, and the second's launch depends on the first.
  EXPECT_DOUBLE_EQ(estimate_ms("[64, 64, 32, 32]", conv + ", flatten: {start_dim: 1}, " + fc),
                   estimate_ms("[64, 64, 32, 32]", conv) + estimate_ms("[64, 16384]", fc) - 0.0015);
}

TEST_F(Models, EveryNameThatItPrintsChoosesAVariant) {
  const json explained = kgen_json("explain net.yaml");
  const std::string whole = explained["variant"];
  EXPECT_EQ(each(kgen_json("explain net.yaml --variant " + whole), "variant"),
            each(explained, "variant"));
  EXPECT_THAT(explained["variants"][0]["name"].get<std::string>(), HasSubstr("="));
  EXPECT_THAT(each(kgen_json("explain net.yaml --variant plain"), "variant"), Each("plain"));
  EXPECT_THAT(each(kgen_json("explain net.yaml --variant two=plain"), "variant"),
              ElementsAre(Not("plain"), "plain", Not("plain")));
  EXPECT_THAT(kgen("explain net.yaml --variant stme=plain"), Fails(2, HasSubstr("stem")));
  EXPECT_THAT(kgen("explain net.yaml --variant fc=fast"), Fails(2, HasSubstr("no variant 'fast'")));
  EXPECT_THAT(kgen("explain net.yaml --variant segments-0"), Fails(2, HasSubstr("LAYER=VARIANT")));

  // One plan for all, with a tile for each layer.
  std::string tiles;
  for (const char* layer : {"stem", "one", "one", "fc"}) {
    const std::string prefix = layer + std::string("=maps");
    for (const json& variant : explained["variants"]) {
      const std::string name = variant["name"];
      if (!name.starts_with(prefix)) continue;
      tiles += name.substr(prefix.size());
      break;
    }
  }
  const tuner::Reference reference = prepare("net.yaml", 4);
  EXPECT_EQ(kgen_json(run("net.yaml") + " --variant fused" + tiles)["variant"], "fused" + tiles);
  expect_output(reference);
  EXPECT_EQ(kgen("explain net.yaml --variant fused" + tiles + "+n8").status, 2);
}

TEST_F(Models, AnInterruptedTuneGoesOnWithTheSegmentsThatAreLeft) {
  use_gpu("linear_0=hang");
  environment_["KGEN_TEST_LOG"] = "log";
  scratch_.write("log", "");
  scratch_.write("two.yaml",
                 "inputs: {x: [512, 8, 8, 8]}\nops: [conv2d: {out_channels: 8, kernel_size: 1}, "
                 "adaptive_avg_pool2d: 1, flatten: {start_dim: 1}, linear: {out_features: 2}]");
  const pid_t child = start("tune two.yaml --budget 1ms");
  await(child, [&] { return read("log").ends_with('H'); });
  kill(child, SIGINT);
  finish(child);

  use_gpu();
  EXPECT_THAT(each(kgen_json("tune two.yaml --budget 1ms"), "cache_hit"), ElementsAre(true, false));
}

TEST_F(Models, ShardsDivideTheSegmentsAndAMergeLinksThem) {
  use_gpu();
  const auto is_timed = [](const json& result) {
    std::vector<bool> timed;
    for (const json& segment : result["segments"]) timed.push_back(segment.contains("time_ms"));
    return timed;
  };
  EXPECT_THAT(is_timed(kgen_json("tune net.yaml --budget 1ms --shard 1/2 --cache one")),
              ElementsAre(true, false, true));
  EXPECT_THAT(is_timed(kgen_json("tune net.yaml --budget 1ms --shard 2/2 --cache two")),
              ElementsAre(false, true, false));
  EXPECT_EQ(kgen("cache merge one --complete-for net.yaml").status, 1);
  EXPECT_EQ(kgen_json("cache merge two --complete-for net.yaml")["sweeps"].size(), 1u);
  EXPECT_EQ(kgen_json("cache export net.yaml --output net.kgen")["programs"][0]["evidence"],
            "measured");

  const json tuned = kgen_json("tune net.yaml");
  EXPECT_EQ(tuned["cache_hit"], true);
  EXPECT_EQ(tuned["time_ms"], tuned["kernels"].size());
  EXPECT_TRUE(tuned.contains("uncertainty_ms"));
  EXPECT_THAT(kgen("replay " + tuned["manifest"].get<std::string>()).out, HasSubstr("net, fc"));
}

TEST_F(Models, MoreShardsThanSegmentsDivideTheirVariants) {
  for (int shard = 1; shard <= 4; ++shard)
    kgen_json(kgen::format("tune net.yaml --shard {}/4", shard));
  kgen_json("cache merge --complete");
  const json merged = kgen_json("tune net.yaml");
  EXPECT_EQ(merged["cache_hit"], true);
  EXPECT_EQ(merged["candidates"]["checked"], 4);
  EXPECT_EQ(merged["variant"], kgen_json("tune net.yaml --cache alone")["variant"]);
}

TEST_F(Models, RegressSaysWhichLayerGotSlower) {
  kgen_json("compile net.yaml --output good.kgen");
  kgen_json("compile net.yaml --variant one=plain --output bad.kgen");
  const auto expect_blame = [&](const std::string& options) {
    const std::string regress = "regress net.yaml --baseline base " + options;
    kgen_json(regress + " --update --program good.kgen");
    EXPECT_THAT(each(kgen_json(regress + " --program good.kgen"), "verdict"), Each("same"));
    const json result = json::parse(kgen(regress + " --program bad.kgen --json").out);
    EXPECT_THAT(each(result, "verdict"), ElementsAre("same", Not("same"), "same"));
    EXPECT_EQ(result["segments"][1]["layers"], json({"one", "two"}));
    return kgen(regress + " --program bad.kgen");
  };
  expect_blame("--static");
  use_gpu("wgmma=0.5");
  const Result slower = expect_blame("");
  EXPECT_EQ(slower.status, 1);
  EXPECT_THAT(slower.out, HasSubstr("layer one and two: slower, ratio 2.000"));
}

}  // namespace
}  // namespace kgen::cli
