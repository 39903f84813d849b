// 16-bit and channels-last tensors, from the command to the library.
#include <kgen.hpp>

#include "tests/cli/fixture.h"

namespace kgen::cli {
namespace {

constexpr const char* kOptions = " --dtype bf16 --memory-format channels_last";

class Types : public Cli {
 protected:
  Types() {
    const std::string chain = "inputs: {x: [2, 8, 3, 5]}\nops: [mul: 3]\n";
    scratch_.write("net.yaml", chain);
    scratch_.write("half.yaml", chain + "dtype: fp16\nmemory_format: channels_last\n");
  }

  Program load(const char* dtype, const char* format) const {
    Selector selector("net");
    selector.flags = KGEN_SELECT_ESTIMATED;
    selector.dtype = dtype;
    selector.memory_format = format;
    return Program::from_cache(device_, selector, (scratch_ / "cache").c_str());
  }

  Device device_ = Device::emulator();
};

template <typename Action>
std::string refusal_of(kgen_status status, Action action) {
  try {
    action();
  } catch (const Exception& error) {
    EXPECT_EQ(error.status(), status);
    return error.what();
  }
  return "none";
}

TEST_F(Types, FilesHoldLogicalOrderInTheOutputsType) {
  const tuner::Reference reference = prepare("half.yaml", 3);
  for (const char* device : {" --device emulator", " --device reference"}) {
    kgen_json(run("half.yaml") + device);
    EXPECT_THAT(read("out.safetensors"), HasSubstr(R"("dtype":"F16")"));
    expect_output(reference);
  }
  const std::string to_npy = "run half.yaml --tensors in.safetensors --output y.npy";
  kgen_json(to_npy);
  EXPECT_THAT(read("y.npy"), HasSubstr("'<f2'"));
  EXPECT_THAT(kgen(to_npy + " --dtype bf16"),
              Fails(2, AllOf(HasSubstr("bf16"), HasSubstr(".safetensors"))));
}

TEST_F(Types, EachTypeAndFormatHasItsOwnWinnerAndBaseline) {
  for (const std::string options : {"", " --dtype fp16", " --dtype bf16", kOptions}) {
    const json tuned = kgen_json("tune net.yaml" + options);
    EXPECT_EQ(tuned["cache_hit"], false) << options;
    kgen_json("regress net.yaml --static --update --baseline base" + options);
  }
  const json last = kgen_json(std::string("tune net.yaml") + kOptions);
  EXPECT_EQ(last["cache_hit"], true);
  EXPECT_EQ(last["dtype"], "bf16");
  EXPECT_EQ(last["memory_format"], "channels_last");
  EXPECT_THAT(kgen("cache list").out,
              AllOf(HasSubstr("fp16 tensors"), HasSubstr("bf16 tensors, channels_last")));
  EXPECT_THAT(kgen("report " + last["manifest"].get<std::string>()).out,
              HasSubstr("net (bf16 tensors, channels_last, sm_90a)"));
  for (const char* name : {"net", "net-fp16", "net-bf16", "net-bf16-channels_last"}) {
    EXPECT_TRUE(fs::exists(scratch_ / "base" / (std::string(name) + ".json"))) << name;
  }
}

TEST_F(Types, PruningTakesASpecThatAllowsOneTypeOnly) {
  scratch_.write("one.yaml",
                 "dtype: fp16\ninputs: {x: [2, 8]}\nparams: {w: {shape: [8, 8], dtype: fp16}}\n"
                 "ops: [matmul: w]\n");
  EXPECT_THAT(kgen_json("cache prune one.yaml")["removed"], ::testing::IsEmpty());
}

TEST_F(Types, TheGpusComparisonReadsThem) {
  use_gpu();
  EXPECT_EQ(kgen_json("tune half.yaml")["candidates"]["failed"], 0);
}

constexpr const char* kLookup =
    "inputs: {ids: {shape: [3, 3], dtype: int64}}\n"
    "ops: [ne: {other: 0, as: real}, sum: {dim: 1, as: count},\n"
    "      embedding: {input: ids, name: words, num_embeddings: 4, embedding_dim: 2, as: y}]\n"
    "outputs: [y, real, count]\n";

TEST_F(Types, IndicesAndMasksGoFromFileToFile) {
  scratch_.write("lookup.yaml", kLookup);
  const auto run_with = [&](std::vector<float> ids, ElementType type) {
    const tuner::Tensors tensors = {{"ids", {1, 3}, std::move(ids), type},
                                    {"words.weight", {4, 2}, {0, 1, 2, 3, 4, 5, 6, 7}}};
    runtime::write_safetensors(scratch_ / "in.safetensors", tensors);
    return kgen(run("lookup.yaml"));
  };
  ASSERT_EQ(run_with({3, 0, 1}, ElementType::kInt32).status, 0);
  const runtime::TensorFiles files(std::vector<std::string>{scratch_ / "out.safetensors"});
  using Shape = std::vector<int64_t>;
  EXPECT_EQ(files.read("y", Shape{1, 3, 2}).values, (std::vector<float>{6, 7, 0, 1, 2, 3}));
  EXPECT_EQ(files.read("real", Shape{1, 3}, {}, ElementType::kBool).values,
            (std::vector<float>{1, 0, 1}));
  EXPECT_EQ(files.read("count", Shape{1}, {}, ElementType::kInt64).values, std::vector<float>{2});
  EXPECT_THAT(read("out.safetensors"),
              AllOf(HasSubstr(R"("dtype":"BOOL")"), HasSubstr(R"("dtype":"I64")")));

  EXPECT_THAT(run_with({3, 4, 1}, ElementType::kInt64),
              Fails(2, HasSubstr("lookup.yaml:3:7: tensor 'ids' gives embedding the index "
                                 "4, but its table has 4 rows")));
  EXPECT_THAT(run_with({3, -1, 1}, ElementType::kInt64), Fails(2, HasSubstr("the index -1")));
  EXPECT_THAT(run_with({3, 1e9, 1}, ElementType::kInt64), Fails(2, HasSubstr("stay below 2^24")));
  EXPECT_THAT(run_with({3, 0, 1}, ElementType::kFp32), Fails(2, HasSubstr("save it as integers")));
}

TEST_F(Types, ABadIndexNamesEveryTensorThatItComesFrom) {
  scratch_.write("sum.yaml",
                 "inputs: {a: {shape: [1], dtype: int64}, b: {shape: [1], dtype: int64}}\n"
                 "ops: [add: b, embedding: {name: words, num_embeddings: 4, embedding_dim: 1}]");
  const tuner::Tensors tensors = {{"a", {1}, {1}, ElementType::kInt64},
                                  {"b", {1}, {3}, ElementType::kInt64},
                                  {"words.weight", {4, 1}, {0, 1, 2, 3}}};
  runtime::write_safetensors(scratch_ / "in.safetensors", tensors);
  EXPECT_THAT(kgen(run("sum.yaml")),
              Fails(2, HasSubstr("tensors 'a' and 'b' give embedding the index 4")));
}

TEST_F(Types, TheGpusComparisonReadsIntegersAndPartsOfAJoin) {
  scratch_.write("lookup.yaml", kLookup);
  scratch_.write("joined.yaml",
                 "inputs: {x: [4, 16]}\ndtype: bf16\n"
                 "ops: [linear: {out_features: 8, as: a}, linear: {out_features: 16, as: b}, cat: "
                 "{tensors: [a, b], dim: 1}]\n");
  use_gpu();
  for (const std::string spec : {"lookup.yaml", "joined.yaml"}) {
    EXPECT_EQ(kgen_json("tune --budget 5s " + spec)["candidates"]["failed"], 0) << spec;
  }
}

TEST_F(Types, APublishedFp32TimeGivesNoSpeedup) {
  use_gpu();
  EXPECT_TRUE(kgen_json("tune maps.yaml")["baselines"][0].contains("speedup"));
  EXPECT_FALSE(kgen_json("tune maps.yaml --dtype bf16")["baselines"][0].contains("speedup"));
}

TEST_F(Types, SegmentsOfOtherTypesAreNotPaired) {
  scratch_.write("two.yaml", "inputs: {x: [4, 16]}\nops: [linear: 32, relu, linear: 8]\n");
  const std::string regress = "regress two.yaml --static --baseline base --threshold 1000%";
  kgen_json(regress + " --update");
  EXPECT_THAT(kgen(regress + " --json").out, HasSubstr("linear_2"));
  EXPECT_THAT(kgen_json(regress + " --precision fp16").dump(), Not(HasSubstr("linear_2")));
}

TEST_F(Types, ASelectorThatNamesNeitherGetsTheFp32Program) {
  for (const char* options : {"", " --dtype bf16", kOptions}) {
    kgen_json(std::string("tune net.yaml") + options);
  }
  const auto input_of = [&](const char* dtype, const char* format) {
    const kgen_tensor_info input = load(dtype, format).tensor(KGEN_INPUT, 0);
    return std::pair(input.dtype, input.strides[1]);
  };
  using ::testing::Pair;
  EXPECT_THAT(input_of(nullptr, nullptr), Pair(KGEN_FLOAT32, 15));
  EXPECT_THAT(input_of("bf16", nullptr), Pair(KGEN_BFLOAT16, 15));
  EXPECT_THAT(input_of(nullptr, "channels_last"), Pair(KGEN_BFLOAT16, 1));
  EXPECT_THAT(refusal_of(KGEN_ERROR_NOT_FOUND, [&] { load("fp16", nullptr); }),
              AllOf(HasSubstr("in fp16"), HasSubstr("bf16 tensors, channels_last")));
}

TEST_F(Types, TheLibraryReadsAMaskFromAFile) {
  scratch_.write("net.yaml",
                 "inputs: {x: [2, 3]}\nparams: {m: {shape: [3], dtype: bool}}\n"
                 "ops: [masked_fill: {mask: m, value: 0}]\n");
  kgen_json("tune net.yaml");
  const Program program = load(nullptr, nullptr);
  const auto read_as = [&](ElementType type) {
    runtime::write_safetensors(scratch_ / "w.safetensors",
                               tuner::Tensors{{"m", {3}, {1, 0, 1}, type}});
    return refusal_of(KGEN_ERROR_FILE,
                      [&] { Weights::from_file(program, scratch_ / "w.safetensors"); });
  };
  EXPECT_EQ(read_as(ElementType::kBool), "none");
  EXPECT_THAT(read_as(ElementType::kFp32), HasSubstr("save it as integers"));
}

TEST_F(Types, TheLibraryNeverReinterpretsATensor) {
  kgen_json(std::string("tune net.yaml") + kOptions);
  const Program program = load(nullptr, nullptr);
  const Weights weights(program, {});
  const kgen_tensor_info x = program.tensor(KGEN_INPUT, 0), y = program.tensor(KGEN_OUTPUT, 0);
  // Each word is two bf16 numbers, 0 and then 2.
  const Memory in(device_, std::vector<float>(120, 2)), out(device_, in.bytes());
  kgen_tensor input = tensor(x, in.data());
  const auto launch = [&] {
    program.launch(weights, {input}, {tensor(y, out.data())}, nullptr, 0);
  };
  launch();
  EXPECT_THAT(out.download(), ::testing::Each(6));

  input.dtype = KGEN_FLOAT16;
  EXPECT_THAT(refusal_of(KGEN_ERROR_UNSUPPORTED_TENSOR, launch),
              HasSubstr("input 'x' is fp16, but net takes bf16"));
  input.dtype = KGEN_BFLOAT16;
  input.strides = nullptr;
  EXPECT_THAT(refusal_of(KGEN_ERROR_UNSUPPORTED_TENSOR, launch),
              HasSubstr("has strides [120, 15, 5, 1], but net takes [120, 1, 40, 8]"));
}

}  // namespace
}  // namespace kgen::cli
