// No command loses a user's file, passes over a tensor in silence, or lets a user's text act.
#include "runtime/program/program_file.h"
#include "tests/cli/fixture.h"
#include "tests/tuner/toy.h"

namespace kgen::cli {
namespace {

constexpr const char* kDouble = R"({"inputs": {"x": [6, 64]}, "ops": [{"mul": 2}]})";
constexpr const char* kTriple = R"({"inputs": {"x": [6, 64]}, "ops": [{"mul": 3}]})";
const std::string kGate = " --static --baseline base";

class Files : public Cli {
 protected:
  Files() { scratch_.write("toy.yaml", kDouble); }

  void save_program(const std::string& file, size_t copies = 1) const {
    std::vector programs(copies, tuner::toy::program("toy", tuner::toy::kRight, 6));
    programs.back().architecture = copies > 1 ? "sm_80" : programs.back().architecture;
    runtime::write_program_file(scratch_ / file, programs);
  }

  // The command ends with the output's option.
  void expect_kept(const std::string& command, const std::string& input) {
    const std::string before = read(input);
    fs::remove(scratch_ / "link");
    fs::create_symlink(input, scratch_ / "link");
    for (const std::string& output : {input, "new/../" + input, std::string("link")}) {
      EXPECT_THAT(kgen(command + " " + output), Fails(2, HasSubstr("would be lost"))) << command;
    }
    EXPECT_EQ(read(input), before) << command;
  }
};

TEST_F(Files, NoOutputReplacesAnInput) {
  prepare("toy.yaml", 6);
  scratch_.write("index.json", R"({"weight_map": {"x": "in.safetensors"}})");
  save_program("p.kgen");
  kgen_json("tune toy.yaml --manifest m.json");
  kgen_json("regress toy.yaml --update" + kGate);
  const std::string entry = kgen_json("cache list")["file"];

  for (const std::string command :
       {"tune toy.yaml --manifest", "bench toy.yaml --manifest", "compile toy.yaml --output",
        "run toy.yaml --tensors index.json --output", "cache export toy.yaml --output",
        "regress toy.yaml --baseline base --junit", "regress toy.yaml --baseline base --summary"}) {
    expect_kept(command, "toy.yaml");
    expect_kept(command, entry);
  }
  expect_kept("run toy.yaml --tensors index.json --output", "index.json");
  expect_kept("run toy.yaml --tensors index.json --output", "in.safetensors");
  expect_kept("bench toy.yaml --program p.kgen --manifest", "p.kgen");
  expect_kept("regress toy.yaml --program p.kgen" + kGate + " --junit", "p.kgen");
  expect_kept("regress toy.yaml" + kGate + " --junit", "base/toy.json");
  expect_kept("regress toy.yaml" + kGate + " --summary", "base/toy.kgen");
  expect_kept("report m.json --output", "m.json");
  EXPECT_THAT(kgen("regress toy.yaml --junit new --summary ./new" + kGate),
              Fails(2, HasSubstr("written twice")));
  EXPECT_FALSE(fs::exists(scratch_ / "new"));
}

TEST_F(Files, AFileNamedAfterASpecReplacesOnlyItsLike) {
  for (const char* spec : {"chain.json", "chain.ir"}) scratch_.write(spec, kDouble);
  EXPECT_THAT(kgen("regress chain.json --static --update --baseline ."),
              Fails(2, HasSubstr("would be lost")));
  EXPECT_THAT(kgen("regress chain.ir --static --update --baseline ."),
              Fails(2, HasSubstr("chain.json is no baseline")));
  EXPECT_THAT(kgen("emit chain.ir --out ."), Fails(2, HasSubstr("would be lost")));
  EXPECT_EQ(read("chain.json") + read("chain.ir"), std::string(kDouble) + kDouble);

  save_program("base/toy.kgen", 2);
  const std::string update = "regress toy.yaml --update" + kGate;
  EXPECT_THAT(kgen(update + " --program base/toy.kgen"), Fails(2, HasSubstr("would be lost")));
  EXPECT_THAT(kgen(update), Fails(2, HasSubstr("toy.kgen is no baseline")));
  save_program("base/toy.kgen");
  const std::string alone = read("base/toy.kgen");
  kgen_json(update + " --program base/toy.kgen");
  EXPECT_THAT(kgen("emit toy.yaml --out base"), Fails(2, HasSubstr("would be lost")));
  EXPECT_EQ(read("base/toy.kgen"), alone);
}

TEST_F(Files, SpecsShareAFolderOfEmittedFiles) {
  scratch_.write("other.yaml", kTriple);
  std::map<std::string, std::string> written;
  for (const std::string spec : {"toy.yaml", "other.yaml"}) {
    const std::vector<std::string> files = kgen_json("emit " + spec + " --out kernels")["files"];
    for (const std::string& file : files) EXPECT_TRUE(written.emplace(file, read(file)).second);
  }
  EXPECT_TRUE(written.contains("kernels/plain.cu"));
  EXPECT_TRUE(written.contains("kernels/other.modules/plain.cu"));
  EXPECT_THAT(kgen("emit toy.yaml --out kernels").out, HasSubstr("kernels/plain.cu"));
  for (const auto& [file, content] : written) EXPECT_EQ(read(file), content) << file;

  scratch_.write("plain.cu", "mine");
  kgen_json("emit toy.yaml --out .");
  EXPECT_EQ(read("plain.cu"), "mine");
}

TEST_F(Files, NamesInAnyScriptKeepTheirOwnBaselines) {
  for (const char* spec : {"模型.yaml", "a+b.yaml"}) scratch_.write(spec, kDouble);
  for (const char* spec : {"网络.yaml", "a_b.yaml"}) scratch_.write(spec, kTriple);
  const std::string all = "regress 模型.yaml 网络.yaml a+b.yaml a_b.yaml" + kGate;
  ASSERT_EQ(kgen(all + " --update").status, 0);
  EXPECT_EQ(kgen(all).status, 0);

  for (const std::string extension : {".json", ".kgen"}) {  // under their older names
    fs::rename(scratch_ / ("base/模型" + extension), scratch_ / ("base/______" + extension));
  }
  EXPECT_EQ(kgen_json("regress 模型.yaml" + kGate)["verdict"], "same");
}

TEST_F(Files, RunTellsOfEveryTensorThatItLeaves) {
  scratch_.write("s.yaml", R"(inputs: {x: [1, 1, 2]}
ops: [{linear: {out_features: 2, name: fc, bias: false}}, {instance_norm: {name: norm}}])");
  const runtime::HostTensor pair{"", {2}, {1, 2}};
  std::vector<runtime::HostTensor> tensors = {{"x", {1, 1, 2}, {1, 2}},
                                              {"fc.weight", {2, 2}, {1, 0, 0, 1}}};
  const auto messages = [&](const std::vector<std::string>& more, const std::string& options = "") {
    std::vector<runtime::HostTensor> all = tensors;
    for (const std::string& name : more) all.push_back({name, pair.shape, pair.values});
    runtime::write_safetensors(scratch_ / "in.safetensors", all);
    return kgen("run s.yaml --device reference --output y.npy --tensors in.safetensors " + options);
  };
  EXPECT_EQ(messages({"norm.num_batches_tracked"}).err, "");
  EXPECT_THAT(read("y.npy"), StartsWith("\x93NUMPY"));
  EXPECT_THAT(messages({"module.fc.bias", "norm.weight"}).err,
              AllOf(HasSubstr("warning: in.safetensors: 'fc.bias' is not used"),
                    HasSubstr("warning: in.safetensors: 'norm.weight' is not used")));
  EXPECT_THAT(messages({"fc2.bias", "head"}).err,
              AllOf(HasSubstr("2 other tensors"), Not(HasSubstr("warning"))));

  runtime::write_npy(scratch_ / "b.npy", pair);
  EXPECT_THAT(messages({}, "b.npy").err, HasSubstr("warning: b.npy: 'b' is not used"));
  tensors.pop_back();
  EXPECT_THAT(messages({}, "fc.wieght=b.npy"), Fails(2, HasSubstr("did you mean 'fc.weight'")));

  scratch_.write("s.yaml", "inputs: {x: [1, 1, 2]}\nops: [relu: {as: y}]\noutputs: [x, y]");
  EXPECT_THAT(messages({}), Fails(2, HasSubstr("the spec has 2 outputs")));
}

TEST_F(Files, ATuningOutlivesItsCache) {
  fs::create_directory(scratch_ / "cache");
  scratch_.write("cache/entries", "a file where a folder should be");
  const Result result = kgen("tune toy.yaml maps.yaml --out runs");
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.err, HasSubstr("cannot write to the cache"));
  EXPECT_THAT(result.out, AllOf(StartsWith("toy "), HasSubstr("winner"), HasSubstr("runs/maps-")));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch_ / "runs"), {}), 2);
}

TEST_F(Files, AUsersTextStaysTextOnTheTerminalAndInJunit) {
  const auto is_inert =
      Not(::testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\r"), HasSubstr("\u009b"),
                           HasSubstr("\uffff"), HasSubstr("\nforged")));
  scratch_.write("toy.yaml", R"(inputs: {x: [6, 64]}
ops: [mul: 2]
baselines: [{implementation: &text "a\e[2J\r\u009b\uffff\nforged", gpu: *text, source: *text,
             input_shape: [6, 64], precision: tf32, mean_ms: 1}])");
  EXPECT_THAT(kgen("tune toy.yaml --manifest m.json").out, AllOf(HasSubstr("forged"), is_inert));
  EXPECT_THAT(kgen("report m.json").out, AllOf(HasSubstr("forged"), is_inert));
  EXPECT_EQ(kgen_json("tune toy.yaml")["baselines"][0]["gpu"], "a\x1b[2J\r\u009b\uffff\nforged");

  const Result gate = kgen("regress toy.yaml --static --junit j.xml --baseline <\x1b\u009b\uffff");
  EXPECT_THAT(gate.err, AllOf(HasSubstr("is missing"), is_inert));
  EXPECT_THAT(read("j.xml"), AllOf(HasSubstr("&lt;"), is_inert));
  EXPECT_THAT(kgen("explain \x1b.yaml"), Fails(2, is_inert));
  EXPECT_THAT(kgen("explain a.yaml --device \x1b"), Fails(2, is_inert));
}

TEST_F(Files, ABatchOfTwoToTheThirtyFirstIsBadInput) {
  scratch_.write("big.yaml", "inputs: {x: [2147483648]}\nops: [relu]");
  EXPECT_THAT(kgen("explain big.yaml"),
              Fails(2, AllOf(StartsWith("big.yaml:2:7: the batch"), HasSubstr("2^31"))));
  scratch_.write("blocks.yaml", "inputs: {x: [2147483647, 511]}\nops: [relu]");
  EXPECT_THAT(kgen("explain blocks.yaml"),
              Fails(2, AllOf(StartsWith("blocks.yaml:2:7: the batch"), HasSubstr("2^31 blocks"))));
}

}  // namespace
}  // namespace kgen::cli
