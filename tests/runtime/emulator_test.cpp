// Programs run from end to end, on the emulator.
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "runtime/loaded_program.h"
#include "runtime/program/program_file.h"
#include "runtime/weight_set.h"
#include "support/element_type.h"
#include "tests/runtime/sample.h"
#include "tests/testing/errors.h"

namespace kgen::runtime {
namespace {

using testing::throws;

std::vector<float> ramp(int64_t count, float first) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::string encoded(const std::vector<float>& values) {
  return encode_elements(values, ElementType::kFp32);
}

Owned<CUstream> make_stream(const Driver& driver) {
  CUstream stream = nullptr;
  driver.check(driver->cuStreamCreate(&stream, CU_STREAM_DEFAULT), "make a stream");
  return {stream, driver->cuStreamDestroy};
}

class EmulatorTest : public ::testing::Test {
 protected:
  static Driver with_three_sms() {
    Driver driver = Driver::open_emulator();
    driver.set_emulator_option("sms", "3");
    return driver;
  }

  // The caller's tensors are spoilt and freed before the set is used.
  WeightSet bind(const LoadedProgram& program, float first) const {
    Buffer scale(context, encoded(ramp(kColumns, first)));
    Buffer bias(context, encoded(ramp(kColumns, -first)));
    WeightSet weights(program, std::vector{scale.address(), bias.address()}, stream.get());
    scale.fill(0);
    bias.fill(0);
    return weights;
  }

  static std::vector<float> expected(int64_t batch, float first) {
    std::vector<float> values = ramp(batch * kColumns, 0);
    for (size_t index = 0; index < values.size(); ++index) {
      const float column = index % kColumns;
      values[index] = values[index] * 2 * (first + column) + (column - first);
    }
    return values;
  }

  std::vector<float> run(const LoadedProgram& program, const WeightSet& weights,
                         int64_t batch) const {
    const Buffer x(context, encoded(ramp(batch * kColumns, 0)));
    const Buffer y(context, batch * kRowBytes);
    const Buffer workspace(context, program.program().workspace_bytes.at(batch));
    program.launch(weights, {.batch = batch,
                             .inputs = std::vector{x.address()},
                             .outputs = std::vector{y.address()},
                             .workspace = workspace.address(),
                             .workspace_bytes = workspace.bytes(),
                             .stream = stream.get()});
    return decode_elements(y.download_bytes(0, y.bytes()), ElementType::kFp32);
  }

  Context context{with_three_sms()};
  Owned<CUstream> stream = make_stream(context.driver());
};

TEST_F(EmulatorTest, OneProgramServesAnyBatchAndManyWeightSets) {
  EXPECT_EQ(context.device().sm_count, 3);
  const LoadedProgram program(context, sample_program());
  const WeightSet first = bind(program, 1);
  const WeightSet second = bind(program, 50);
  for (int64_t batch : {1, 4, 11}) {
    EXPECT_EQ(run(program, first, batch), expected(batch, 1));
    EXPECT_EQ(run(program, second, batch), expected(batch, 50));
  }
}

TEST_F(EmulatorTest, AVersion1FileStillRuns) {
  const LoadedProgram program(context, read_program_file(data_file("version1.kgen")).at(0));
  EXPECT_EQ(run(program, bind(program, 7), 5), expected(5, 7));
}

TEST_F(EmulatorTest, AHazardIsAKernelErrorWithTheReport) {
  Program unpacked = sample_program();
  unpacked.bind_launches.clear();
  const LoadedProgram program(context, unpacked);
  EXPECT_TRUE(throws<KernelError>([&] { run(program, bind(program, 1), 2); },
                                  {"kernel scale_rows", "uninitialized-global"}));
}

TEST_F(EmulatorTest, KnowsTheRegisterCountsOfPtxas) {
  Program greedy = sample_program();
  greedy.launches[0].threads = 1024;
  greedy.launches[0].registers = 255;
  EXPECT_TRUE(throws<KernelError>(
      [&] {
        const LoadedProgram program(context, greedy);
        run(program, bind(program, 1), 2);
      },
      {"kernel scale_rows", "registers"}));
}

TEST_F(EmulatorTest, NoHazardStaysRelaxed) {
  context.driver().set_emulator_option("hazards", "shared-race=waive,proxy-fence=warn");
  const std::string hazards = Driver::open_emulator().emulator().get("hazards");
  EXPECT_EQ(hazards.find("=wa"), std::string::npos) << hazards;
  EXPECT_TRUE(throws<InputError>([&] { context.driver().set_emulator_option("sms", "many"); },
                                 {"sms=many"}));
}

TEST_F(EmulatorTest, IsNeverTakenForAGpu) {
  setenv("KGEN_DRIVER", context.driver().library().c_str(), 1);
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"no GPU", "is the emulator"}));
  unsetenv("KGEN_DRIVER");
}

TEST_F(EmulatorTest, BuffersCopyAtOffsetsWithinTheirBounds) {
  Buffer buffer(context, "abcdef");
  buffer.fill(0x2e2e2e2e);
  buffer.upload_bytes("xy", 3);
  EXPECT_EQ(buffer.download_bytes(2, 4), ".xy.");
  EXPECT_THROW(buffer.download_bytes(3, 4), InternalError);
  EXPECT_EQ(Buffer(context, 0).address(), 0u);
}

}  // namespace
}  // namespace kgen::runtime
