// One file for several batches, from the commands to libkgen.
#include <kgen.hpp>

#include "runtime/program/program_file.h"
#include "runtime/program/shared_arena.h"
#include "tests/cli/fixture.h"

namespace kgen::cli {
namespace {

using ::testing::ElementsAre;

class Batches : public Cli {
 protected:
  Batches() {
    scratch_.write("net.yaml", R"(inputs: {x: [4, 8, 6, 8]}
ops:
  - conv2d: {out_channels: 16, kernel_size: 1}
  - batch_norm
  - conv2d: {out_channels: 16, kernel_size: 3, groups: 16}
  - batch_norm
  - flatten: {start_dim: 1}
  - linear: 10
)");
  }

  std::vector<int64_t> batches_printed(const std::string& arguments) {
    const Result result = kgen(arguments + " --json");
    EXPECT_EQ(result.status, 0) << result.err;
    std::vector<int64_t> batches;
    std::istringstream lines(result.out);
    for (std::string line; std::getline(lines, line);)
      batches.push_back(json::parse(line)["batch"]);
    return batches;
  }

  Program load(const std::string& file, const Selector& selector = {}) {
    return Program::from_file(device_, scratch_ / file, selector);
  }

  std::vector<float> launch(const Program& program, const Weights& weights,
                            const runtime::HostTensor& input) {
    const int64_t batch = input.shape.front();
    const kgen_tensor_info in = program.tensor(KGEN_INPUT, 0, batch),
                           out = program.tensor(KGEN_OUTPUT, 0, batch);
    const Memory x(device_, input.values), y(device_, out.bytes),
        workspace(device_, program.workspace_bytes(std::max<int64_t>(batch, 64)));
    program.launch(weights, {tensor(in, x.data())}, {tensor(out, y.data())}, workspace.data(),
                   workspace.bytes());
    return y.download();
  }

  Device device_ = Device::emulator();
};

TEST_F(Batches, OneHandleAndOneWeightSetServeEveryBatch) {
  EXPECT_THAT(batches_printed("compile net.yaml --output net.kgen --batch 8 1 4096 8"),
              ElementsAre(8, 1, 4096));
  const Program all = load("net.kgen");
  EXPECT_EQ(all.info().tuned_batch, 4096);
  EXPECT_STREQ(all.info().evidence, "estimated");

  for (const auto& [batch, tuned_batch] : {std::pair{1, 1}, {2, 8}, {8, 8}, {9, 4096}}) {
    const tuner::Reference reference = prepare("net.yaml", batch);
    const std::string weights = scratch_ / "in.safetensors";
    runtime::HostTensor output = reference.expected.front();
    output.values = launch(all, Weights::from_file(all, weights), reference.tensors.front());
    EXPECT_EQ(compare({output}, reference.expected, reference.tolerance).failure, std::nullopt);

    Selector selector;
    selector.tuned_batch = tuned_batch;
    const Program one = load("net.kgen", selector);
    EXPECT_EQ(output.values, launch(one, Weights::from_file(one, weights), reference.tensors[0]));
    EXPECT_GE(all.workspace_bytes(9), one.workspace_bytes(batch));
  }

  // The norms' factors and the depthwise filter are the same whatever the tiles.
  std::vector<runtime::Program> programs = runtime::read_program_file(scratch_ / "net.kgen");
  int64_t apart = 0;
  for (const runtime::Program& program : programs) apart += program.packed_bytes;
  runtime::share_packed_arena(programs);
  EXPECT_LT(programs.front().packed_bytes, apart);
}

TEST_F(Batches, EachCommandPrintsAnObjectForEachBatch) {
  for (const std::string command : {"tune", "explain", "profile"})
    EXPECT_THAT(batches_printed(command + " maps.yaml --batch 1 7"), ElementsAre(1, 7));
  EXPECT_THAT(kgen("explain maps.yaml --batch 1 7").out, HasSubstr("Batch 7\n"));

  EXPECT_EQ(kgen("cache prune maps.yaml").status, 0);
  EXPECT_EQ(Program::from_cache(device_, "maps", (scratch_ / "cache").c_str()).info().tuned_batch,
            7);
  const std::string exporting = "cache export maps.yaml --allow-estimated --output maps.kgen";
  EXPECT_EQ(kgen_json(exporting + " --batch 1 7")["programs"][1]["batch"], 7);
  EXPECT_THAT(kgen(exporting + " --batch 1 9"), Fails(2, HasSubstr("a batch of 9")));
}

TEST_F(Batches, TwoChainsOfOneNameAreNotTakenForBatchesOfOne) {
  scratch_.write("a.yaml", "name: same\ninputs: {x: [2, 8]}\nops: [relu]");
  scratch_.write("b.yaml", "name: same\ninputs: {x: [4, 8]}\nops: [tanh]");
  EXPECT_EQ(kgen("tune a.yaml b.yaml").status, 0);
  kgen_json("cache export a.yaml b.yaml --allow-estimated --output same.kgen");
  EXPECT_THAT([&] { load("same.kgen"); },
              ::testing::ThrowsMessage<Exception>(HasSubstr("several programs of one name")));
}

TEST_F(Batches, ABatchThatCannotBeIsRefused) {
  scratch_.write("fixed.yaml", "inputs: {x: [4, 8]}\nops: [softmax: 0]");
  EXPECT_THAT(kgen("explain fixed.yaml --batch 2"),
              Fails(2, AllOf(HasSubstr("fixed.yaml:2"), HasSubstr("takes only 4"))));
  for (const std::string batch : {"0", "1,8", "2.5", "99999999999"})
    EXPECT_THAT(kgen("explain maps.yaml --batch " + batch), Fails(2, HasSubstr("--batch 1 8 64")));
  EXPECT_THAT(kgen("tune maps.yaml --batch 1 2 --manifest m.json"), Fails(2, HasSubstr("--out")));
}

TEST_F(Batches, AProgramTellsWhatAGpuHasSeenOfIt) {
  const auto evidence_after = [&](const std::string& arguments) {
    EXPECT_EQ(kgen(arguments + " --output maps.kgen").status, 0);
    return std::string(load("maps.kgen").info().evidence);
  };
  EXPECT_EQ(evidence_after("compile maps.yaml"), "estimated");
  use_gpu();
  EXPECT_EQ(evidence_after("compile maps.yaml"), "checked");
  kgen_json("tune maps.yaml");
  EXPECT_EQ(evidence_after("compile maps.yaml"), "measured");
  EXPECT_EQ(evidence_after("cache export maps.yaml"), "measured");
  EXPECT_EQ(evidence_after("compile maps.yaml --batch 4 8"), "checked");
}

}  // namespace
}  // namespace kgen::cli
