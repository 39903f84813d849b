// The shipped specs, each with the variant that a machine without a GPU would choose.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/lowering/lower.h"
#include "ir/cost.h"
#include "runtime/loaded_program.h"
#include "runtime/weight_set.h"
#include "tests/codegen/harness.h"
#include "tests/sass/sass.h"
#include "tuner/profile/profile.h"

namespace kgen::testing {
namespace {

using ::testing::IsEmpty;

struct Headline {
  std::string spec;
  size_t launches;
  double counted_ms;  // counted, so the same in every run
  double limit_ms;
  double dram_limit;  // times the least bytes
};

class HeadlineTest : public ::testing::TestWithParam<Headline> {};

TEST_P(HeadlineTest, RunsOnWgmmaWithinItsCountedLimit) {
  const Headline& headline = GetParam();
  const ir::Graph graph = shipped(headline.spec);
  const runtime::Program program = first_choice(graph).program;
  ASSERT_EQ(program.launches.size(), headline.launches);
  EXPECT_EQ(count_launches(program, runtime::Product::kFfma), 0);
  EXPECT_THAT(machine_code_faults(program), IsEmpty());
  for (const runtime::Launch& launch : program.launches) {
    if (launch.product != runtime::Product::kWgmma) continue;
    for (const sass::Kernel& kernel : sass::disassemble(program.modules[launch.module].cubin)) {
      if (kernel.name == launch.kernel) {
        EXPECT_GT(kernel.count("UTMALDG"), 0);
      }
    }
  }

  tuner::Progress silent;
  const tuner::Profile profile = tuner::profile(graph, program, kHopper, silent);
  EXPECT_NEAR(profile.counted_ms(), headline.counted_ms, 0.0005);
  EXPECT_LE(profile.counted_ms(), headline.limit_ms);
  EXPECT_LE(profile.dram_bytes(), headline.dram_limit * ir::least_dram_bytes(graph));
}

INSTANTIATE_TEST_SUITE_P(
    Specs, HeadlineTest,
    ::testing::Values(Headline{"conv2d_mul_lrelu_gelu", 1, 0.771, 0.84, 1.05},
                      Headline{"conv2d_sub_hardswish_maxpool_mish", 1, 0.763, 0.83, 1.05},
                      Headline{"convt2d_mish_add_hardtanh_scale", 1, 0.895, 0.99, 1.05},
                      Headline{"convt3d_avgpool_clamp_softmax_mul", 3, 0.6063, 0.76, 1.2},
                      Headline{"conv3d_hardswish_groupnorm_mean", 2, 0.2255, 0.26, 1.05}),
    [](const auto& info) { return info.param.spec; });

TEST(Headline, BitsDependOnNeitherTheScheduleNorTheSmCount) {
  const ir::Graph graph = shipped("conv3d_hardswish_groupnorm_mean");
  const runtime::Program program = first_choice(graph).program;
  const tuner::Tensors tensors = tuner::draw_tensors(ir::with_batch(graph, 3));
  EXPECT_EQ(tuner::run_on_emulator(program, tensors, {{"seed", "1"}, {"sms", "132"}}),
            tuner::run_on_emulator(program, tensors, {{"seed", "2"}, {"sms", "5"}}));
}

// Batch 129 takes the output past 2^31 bytes, and batch 513 past 2^31 elements. Only the last
// image's tiles are run, so only its pages are touched.
TEST(Headline, LastImageIsRightPastThirtyOneBits) {
  const ir::Graph graph = shipped("convt2d_mish_add_hardtanh_scale");
  const tuner::Reference reference = tuner::make_reference(ir::with_batch(graph, 1));
  runtime::Program program = first_choice(graph).program;
  runtime::Grid& grid = program.launches.front().grid;
  grid.persistent = false;  // a block for each tile

  const tuner::Emulation emulation(program, {});
  const runtime::Context& context = emulation.context();
  const runtime::LoadedProgram loaded(context, program);
  std::vector<runtime::Buffer> weights;
  std::vector<CUdeviceptr> addresses;
  for (const runtime::TensorInfo& weight : program.weights) {
    const tuner::HostTensor& tensor = tuner::find_tensor(reference.tensors, weight.name);
    addresses.push_back(
        weights.emplace_back(context, encode_elements(tensor.values, weight.type)).address());
  }
  const runtime::WeightSet bound(loaded, addresses);

  for (const int64_t batch : {129, 513}) {
    const runtime::TensorInfo &x = program.inputs.front(), &y = program.outputs.front();
    runtime::Buffer input(context, program.bytes_at(x, batch));
    const runtime::Buffer output(context, program.bytes_at(y, batch));
    input.upload_bytes(
        encode_elements(tuner::find_tensor(reference.tensors, x.name).values, x.type),
        program.bytes_at(x, batch - 1));

    std::vector<uint64_t> blocks(grid.blocks(1, 1));
    std::iota(blocks.begin(), blocks.end(), grid.blocks(batch - 1, 1));
    emulation.emulator().select_blocks(blocks.data(), blocks.size());
    const CUdeviceptr inputs[] = {input.address()}, outputs[] = {output.address()};
    loaded.launch(bound, {.batch = batch, .inputs = inputs, .outputs = outputs});
    emulation.emulator().select_blocks(nullptr, 0);

    tuner::Tensors last = reference.expected;
    last.front().values = decode_elements(
        output.download_bytes(program.bytes_at(y, batch - 1), program.bytes_at(y, 1)), y.type);
    EXPECT_EQ(tuner::compare(last, reference.expected, reference.tolerance).failure, std::nullopt)
        << "batch " << batch;
  }
}

// These need pools and reductions of every kind in the epilogue.
TEST(Headline, RelativesNeverStoreTheConvolution) {
  if (level2_cases().empty()) GTEST_SKIP() << "the corpus is not there";
  int seen = 0;
  for (const std::filesystem::path& folder : level2_cases()) {
    const int number = std::stoi(folder.filename());
    if (!std::set{46, 65, 43, 23, 15, 21, 6, 89}.contains(number)) continue;
    ++seen;
    const ir::Graph graph = compiler::lower(compiler::read_spec(folder / "spec.yaml"));
    const runtime::Program program = first_choice(graph).program;
    const auto layer =
        std::find_if(graph.nodes.begin(), graph.nodes.end(),
                     [](const ir::Node& node) { return node.is<ir::Contraction>(); });
    EXPECT_GT(count_launches(program, runtime::Product::kWgmma), 0) << folder;
    EXPECT_EQ(count_launches(program, runtime::Product::kFfma), 0) << folder;
    EXPECT_LT(program.workspace_bytes.at(graph.batch), ir::element_count(layer->shape)) << folder;
  }
  EXPECT_EQ(seen, 8);
}

}  // namespace
}  // namespace kgen::testing
