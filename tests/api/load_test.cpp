// Which program a file or a cache gives, and each way in which it gives none.
#include <chrono>
#include <filesystem>

#include "runtime/cache.h"
#include "runtime/program/program_file.h"
#include "tests/api/fixture.h"
#include "tests/testing/files.h"

namespace kgen {
namespace {

using runtime::Evidence;

// `mark` comes back as max_batch, and tells programs apart.
runtime::Program built(const char* name, const char* architecture, int mark = 100) {
  runtime::Program program = runtime::sample_program();
  program.name = name;
  program.architecture = architecture;
  program.max_batch = mark;
  return program;
}

class Loading : public RecordedGpu {
 protected:
  int64_t load_bytes(const std::string& bytes, Selector selector = {}) {
    return Program::from_memory(Device::gpu(), bytes.data(), bytes.size(), selector)
        .info()
        .max_batch;
  }
  int64_t load(Selector selector = {}) { return load_bytes(encode_programs(file), selector); }

  void store(const char* workload, const char* gpu, const char* generator, Evidence evidence,
             int mark) {
    const runtime::CacheKey key{workload, {{"GPU", gpu}, {"generator", generator}}};
    cache.store({key, built("first of its graph", "sm_90a", mark), evidence});
    cache.add_name("block", key);
    std::filesystem::last_write_time(cache.path_of(key), clock += std::chrono::seconds(1));
  }
  int64_t load_cached(Selector selector = "block") {
    const Program program = Program::from_cache(Device::gpu(), selector, scratch.path().c_str());
    EXPECT_STREQ(program.info().name, selector.name);
    return program.info().max_batch;
  }

  std::vector<runtime::Program> file;
  testing::ScratchDir scratch;
  runtime::Cache cache{scratch.path(), nullptr};
  std::filesystem::file_time_type clock = std::filesystem::file_time_type::clock::now();
};

TEST_F(Loading, TheDeviceChoosesAmongArchitectures) {
  file = {built("a", "sm_80", 80), built("a", "sm_90a", 90), built("a", "sm_86", 86),
          built("b", "sm_80", 10)};
  for (const auto& [capability, mark] : {std::pair(90, 90), {80, 80}, {86, 86}, {89, 86}}) {
    recorder.compute_capability = capability;
    EXPECT_EQ(load("a"), mark);
  }
  EXPECT_EQ(load("b"), 10);
  recorder.compute_capability = 90;
  EXPECT_TRUE(fails(KGEN_ERROR_WRONG_GPU, [&] { load("b"); }, {"Recorder is sm_90", "b (sm_80"}));
  EXPECT_TRUE(fails(KGEN_ERROR_AMBIGUOUS, [&] { load(); }, {"the programs a, b"}));
  EXPECT_TRUE(fails(KGEN_ERROR_NOT_FOUND, [&] { load("c"); }, {"named 'c'", "a (sm_86"}));
}

TEST_F(Loading, TheSelectorChoosesWithinAName) {
  file = {built("a", "sm_90a", 10), built("a", "sm_90a", 20), built("a", "sm_90a", 30)};
  file[1].precision = "tf32";
  file[2].batch = 2;
  EXPECT_TRUE(fails(KGEN_ERROR_AMBIGUOUS, [&] { load("a"); }, {"tf32, batch 4", "fp32, batch 2"}));
  Selector selector;
  selector.tuned_batch = 2;
  EXPECT_EQ(load(selector), 30);
  selector.tuned_batch = 4;
  selector.precision = "tf32";
  EXPECT_EQ(load(selector), 20);
  file.push_back(file[1]);
  EXPECT_TRUE(fails(KGEN_ERROR_AMBIGUOUS, [&] { load(selector); }, {"different names"}));
  selector.flags = 2;
  EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, [&] { load(selector); }, {"flags, 0x2"}));
}

TEST_F(Loading, AnOldDriverGetsWhatItCanLoad) {
  file = {built("a", "sm_80", 80), built("a", "sm_86", 86)};
  file[1].min_driver_version = 13020;
  recorder.compute_capability = 86;
  EXPECT_EQ(load(), 80);
  recorder.version = 12040;
  EXPECT_TRUE(fails(KGEN_ERROR_OLD_DRIVER, [&] { load(); }, {"supports 12.4", "update"}));
}

TEST_F(Loading, EachFaultOfAFileHasItsOwnStatus) {
  std::string bytes = encode_programs(std::vector{built("a", "sm_90a")});
  const auto load_it = [&] { load_bytes(bytes); };
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_TRUE(fails(KGEN_ERROR_DAMAGED_FILE, load_it, {"checksum"}));
  bytes = "inputs: {x: [1]}";
  EXPECT_TRUE(fails(KGEN_ERROR_DAMAGED_FILE, load_it, {"not a kgen program file"}));
  bytes = "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_TRUE(fails(KGEN_ERROR_DAMAGED_FILE, load_it, {"git lfs pull"}));
  bytes = pack_container({"KGENPROG", 3, ""}, {});
  EXPECT_TRUE(fails(KGEN_ERROR_NEWER_FORMAT, load_it, {"version 3", "upgrade"}));
  EXPECT_TRUE(fails(KGEN_ERROR_NOT_FOUND, [&] { load(); }, {"it has none"}));
  EXPECT_TRUE(fails(KGEN_ERROR_FILE, [&] { Program::from_file(Device::gpu(), scratch / "a.kgen"); },
                    {"a.kgen", "No such file"}));
}

TEST_F(Loading, TheCacheGivesTheBestEvidenceAndThenTheLatest) {
  EXPECT_TRUE(fails(KGEN_ERROR_NOT_FOUND, [&] { load_cached(); }, {"'block'", "kgen tune"}));
  store("chain", "any", "1", Evidence::kEstimated, 10);
  EXPECT_TRUE(fails(KGEN_ERROR_NOT_FOUND, [&] { load_cached(); }, {"only an estimate"}));
  Selector trusting("block");
  trusting.flags = KGEN_SELECT_ESTIMATED;
  EXPECT_EQ(load_cached(trusting), 10);

  store("chain", "Another", "1", Evidence::kMeasured, 20);
  store("chain", "any", "2", Evidence::kEstimated, 30);
  EXPECT_EQ(load_cached(trusting), 20);
  store("chain", "Recorder", "2", Evidence::kMeasured, 40);
  store("chain", "Another", "3", Evidence::kMeasured, 50);
  EXPECT_EQ(load_cached(), 40);
  store("chain", "Recorder", "1", Evidence::kMeasured, 60);
  EXPECT_EQ(load_cached(), 60);
}

TEST_F(Loading, ANameThatTwoChainsHaveHadIsAmbiguous) {
  store("chain", "Recorder", "1", Evidence::kMeasured, 10);
  store("edited chain", "any", "1", Evidence::kEstimated, 20);
  EXPECT_TRUE(fails(KGEN_ERROR_AMBIGUOUS, [&] { load_cached(); }, {"several programs", "rename"}));
}

}  // namespace
}  // namespace kgen
