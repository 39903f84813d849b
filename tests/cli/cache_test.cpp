// The cache's commands, and the cache under strain.
#include <chrono>
#include <map>

#include "runtime/program/program_file.h"
#include "tests/cli/fixture.h"
#include "tests/tuner/toy.h"
#include "tuner/base/identity.h"
#include "tuner/store/winners.h"

namespace kgen::cli {
namespace {

using runtime::Cache;
using runtime::CacheKey;
using tuner::Record;

class CacheCommands : public Cli {
 protected:
  CacheCommands() { scratch_.write("toy.yaml", "inputs: {x: [6, 64]}\nops: [mul: 2]\n"); }

  Cache cache(const std::string& folder = "cache") const { return {scratch_ / folder, nullptr}; }

  static CacheKey key(const std::map<std::string, std::string>& changes = {}) {
    CacheKey key = tuner::key_for(tuner::toy::graph(6), {.target = hardware::default_gpu()});
    for (const auto& [field, value] : changes) key.fields[field] = value;
    return key;
  }

  static Record measured(const std::string& variant, double time_ms, int64_t unix_time_s = 0) {
    return {.variant = variant,
            .sweep = {{variant}},
            .measurement = judge::Measurement{.samples_ms = {time_ms}},
            .unix_time_s = unix_time_s};
  }

  void store(const std::string& folder, const CacheKey& key, const Record& record) const {
    runtime::Program program = tuner::toy::program("toy", tuner::toy::kRight, 6);
    program.architecture = key.fields.at("architecture");
    cache(folder).store(tuner::entry_for(key, {program, record}));
    if (!key.fields.contains("shard")) cache(folder).add_name("toy", key);
  }

  Record winner(const CacheKey& key, const std::string& folder = "cache") const {
    return tuner::tuned_in(cache(folder).find(key).value()).value().record;
  }

  void store_shard(const std::string& shard, Record record, double ratio,
                   const std::string& anchor = "common") const {
    record.anchor = anchor;
    record.ratio = ratio;
    store("s" + shard.substr(0, 1), key({{"GPU", "H100"}, {"shard", shard}}), record);
  }
};

TEST_F(CacheCommands, AMergeKeepsMeasuredOverEstimatedAndThenTheLaterInAnyOrder) {
  store("a", key(), {.variant = "guess", .estimated_ms = 0.1, .unix_time_s = 9});
  store("b", key(), measured("early", 1, 1));
  store("c", key(), measured("late", 2, 2));
  kgen_json("cache merge a b c --cache x");
  EXPECT_EQ(kgen_json("cache merge c b a --cache y")["kept"], 2);
  EXPECT_EQ(winner(key(), "x").variant, "late");
  EXPECT_EQ(winner(key(), "y").variant, "late");
  EXPECT_EQ(cache("y").find_name("toy").size(), 1u);
  EXPECT_EQ(winner(key(), "a").variant, "guess");
  EXPECT_THAT(kgen("cache merge a typo"), Fails(2, HasSubstr("typo is no cache")));
}

TEST_F(CacheCommands, ShardsAreJoinedByTheirRatiosOnceAllAreThere) {
  store_shard("1/3", measured("on_a_fast_gpu", 0.8), 0.95);
  store_shard("2/3", measured("best", 1.1), 0.9);
  store_shard("3/3", measured("common", 1), 1, "another");
  EXPECT_EQ(kgen_json("cache merge s1 s2")["sweeps"][0]["missing"], json::array({3}));
  EXPECT_FALSE(cache().find(key({{"GPU", "H100"}})));
  EXPECT_EQ(kgen("cache merge --complete").status, 1);
  EXPECT_THAT(kgen("cache export toy.yaml --output toy.kgen"), Fails(2, HasSubstr("no winner")));
  EXPECT_EQ(kgen_json("cache merge s1 --partial --cache hasty")["sweeps"][0]["variant"],
            "on_a_fast_gpu");
  EXPECT_THAT(kgen("cache merge s3").err, HasSubstr("different variants"));

  store_shard("3/3", measured("common", 1, 1), 1);
  kgen_json("cache merge s3 --complete");
  EXPECT_EQ(winner(key({{"GPU", "H100"}})).variant, "best");
  EXPECT_EQ(winner(key()).sweep.size(), 3u);
}

TEST_F(CacheCommands, ASpecsCompletenessIsThatOfItsOwnLatestSweep) {
  CacheKey unrelated = key({{"shard", "1/2"}});
  unrelated.workload = "another chain";
  store("cache", unrelated, measured("v", 1, 9));
  store("cache", key({{"shard", "1/8"}}), measured("abandoned", 1, 1));
  store("cache", key({{"shard", "1/2"}}), measured("v", 1, 2));
  EXPECT_EQ(kgen("cache merge --complete-for toy.yaml").status, 1);

  store("cache", key({{"shard", "2/2"}}), measured("v", 1, 3));
  EXPECT_EQ(kgen("cache merge --complete-for toy.yaml").status, 0);
  EXPECT_EQ(kgen("cache merge --complete").status, 1);
  const Result unswept = kgen("cache merge --complete-for maps.yaml toy.yaml");
  EXPECT_EQ(unswept.status, 1);
  EXPECT_THAT(unswept.err, HasSubstr("no shard of maps"));

  store("cache", key({{"shard", "2/8"}}), measured("taken_up_again", 1, 4));
  EXPECT_EQ(kgen("cache merge --complete-for toy.yaml").status, 1);
}

TEST_F(CacheCommands, AMergedSweepIsAHit) {
  use_gpu();
  EXPECT_EQ(kgen_json("tune toy.yaml --shard 1/2 --cache one")["shard"], "1/2");
  kgen_json("tune toy.yaml --shard 2/2 --cache two");
  EXPECT_TRUE(cache("two").find_name("toy").empty());
  EXPECT_THAT(kgen("cache list --cache two").out, HasSubstr("(shard 2/2)"));
  EXPECT_THAT(kgen("cache merge one two").out, HasSubstr("joined toy"));
  const json tuned = kgen_json("tune toy.yaml");
  EXPECT_EQ(tuned["cache_hit"], true);
  EXPECT_EQ(tuned["evidence"], "measured");
}

TEST_F(CacheCommands, ExportTakesTheBestOfEachArchitecture) {
  store("cache", key(), {.variant = "guess", .unix_time_s = 9});
  store("cache", key({{"GPU", "H100"}}), measured("timed", 1));
  EXPECT_EQ(kgen_json("cache export toy.yaml --output toy.kgen")["programs"][0]["variant"],
            "timed");
  store("cache", key({{"architecture", "sm_80"}}), {.variant = "guess"});
  EXPECT_THAT(kgen("cache export toy.yaml --output toy.kgen"),
              Fails(2, HasSubstr("--allow-estimated")));
  environment_["KGEN_NVRTC"] = "/nowhere";
  kgen_json("cache export toy.yaml --output toy.kgen --allow-estimated");
  EXPECT_EQ(runtime::read_program_file(scratch_ / "toy.kgen").size(), 2u);
  EXPECT_THAT(kgen("cache export toy.yaml --output toy.yaml"),
              Fails(2, HasSubstr("would be lost")));
}

TEST_F(CacheCommands, TheKeyCoversAllThatShapesAWinnerAndAMissNamesTheField) {
  EXPECT_EQ(key().fields.at("generator"), tuner::generator_identity());
  for (const std::string field :
       {"precision", "architecture", "GPU", "NVRTC version", "protocol", "generator"}) {
    ASSERT_TRUE(key().fields.contains(field));
    store(field, key({{field, "sm_86"}}), measured("outdated", 1));
    EXPECT_FALSE(cache(field).find(key()));
    EXPECT_THAT(cache(field).explain_miss(key()).value(), HasSubstr("differs in " + field));
  }
  EXPECT_NE(tuner::workload_key(tuner::toy::graph(7)), key().workload);
  EXPECT_EQ(kgen_json("tune toy.yaml --cache protocol")["cache_hit"], false);
  EXPECT_THAT(read("stderr"), HasSubstr("differs in protocol"));
}

TEST_F(CacheCommands, AHitGivesTheVeryCubinAndWritesNothing) {
  kgen_json("tune toy.yaml");
  runtime::Program tuned = cache().find(key()).value().program;
  tuned.evidence = cache().find(key()).value().evidence;
  const auto files = [&] {
    std::map<fs::path, fs::file_time_type> times;
    for (const auto& file : fs::recursive_directory_iterator(scratch_ / "cache"))
      times[file] = file.last_write_time();
    return times;
  };
  const auto before = files();
  kgen_json("tune toy.yaml");
  kgen_json("cache export toy.yaml --output toy.kgen --allow-estimated");
  kgen_json("cache verify");
  EXPECT_TRUE(runtime::read_program_file(scratch_ / "toy.kgen").at(0) == tuned);
  EXPECT_EQ(files(), before);
}

TEST_F(CacheCommands, PruneRemovesOnlyWhatItIsAskedTo) {
  const CacheKey stale = key({{"generator", "old"}});
  const CacheKey damaged = key({{"GPU", "damaged"}});
  const CacheKey newer = key({{"GPU", "newer"}});
  for (const CacheKey& each : {key(), stale, damaged, newer})
    store("cache", each, measured("v", 1));
  fs::resize_file(cache().path_of(damaged), 100);
  write_file_atomically(cache().path_of(newer), pack_container({"KGENTUNE", 2, ""}, {}));
  const fs::path abandoned = cache().path_of(key()).replace_filename(".kgen-1-0.tmp");
  const fs::path in_progress = cache().path_of(key()).replace_filename(".kgen-2-0.tmp");
  for (const fs::path& file : {abandoned, in_progress}) write_file_atomically(file, "half");
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(72);
  fs::last_write_time(abandoned, long_ago);

  EXPECT_EQ(kgen("cache verify").status, 1);
  EXPECT_EQ(kgen_json("cache prune --dry-run")["removed"].size(), 3u);  // with the entry's name
  EXPECT_EQ(kgen_json("cache prune")["removed"].size(), 3u);
  EXPECT_TRUE(fs::exists(in_progress) && fs::exists(cache().path_of(newer)) && cache().find(stale));
  kgen_json("cache prune --stale --older-than 2d");
  EXPECT_FALSE(cache().find(stale));

  kgen_json("cache prune toy.yaml");
  EXPECT_EQ(cache().find_name("toy").size(), 1u);
  scratch_.write("toy.yaml", "inputs: {x: [6, 64]}\nops: [mul: 3]\n");
  kgen_json("cache prune toy.yaml");
  EXPECT_TRUE(cache().find_name("toy").empty());
  fs::last_write_time(cache().path_of(key()), long_ago);
  EXPECT_EQ(kgen_json("cache prune --older-than 2d")["removed"].size(), 1u);
}

TEST_F(CacheCommands, AFailedCleanUpIsOnlyAWarning) {
  const fs::path stubborn = cache().path_of(key()).replace_filename(".kgen-1-0.tmp");
  write_file_atomically(stubborn / "inside", "");
  fs::last_write_time(stubborn, fs::file_time_type::clock::now() - std::chrono::hours(2));
  kgen_json("cache prune");
  EXPECT_THAT(read("stderr"), HasSubstr("cannot remove"));
}

TEST_F(CacheCommands, EightRacingTunersAllSucceedAndOneDoesTheWork) {
  use_gpu();
  std::vector<pid_t> tuners;
  for (int i = 0; i < 8; ++i) tuners.push_back(start("tune toy.yaml --json", std::to_string(i)));
  int hits = 0;
  for (int i = 0; i < 8; ++i) {
    const Result result = finish(tuners[i], std::to_string(i));
    ASSERT_EQ(result.status, 0) << result.err;
    hits += json::parse(result.out)["cache_hit"] == true;
  }
  EXPECT_EQ(hits, 7);
  EXPECT_EQ(kgen_json("cache verify")["whole"], 2);
}

TEST_F(CacheCommands, AFullDiskLosesNoEntry) {
  use_gpu("entry=2");
  kgen_json("tune toy.yaml");
  file_size_limit_ = 4096;
  use_gpu("entry=1");
  const Result full = kgen("tune toy.yaml --force");
  EXPECT_EQ(full.status, 3);
  EXPECT_THAT(full.out, HasSubstr("1.00 ms"));
  EXPECT_THAT(full.err, AllOf(HasSubstr("cannot write to the cache"), HasSubstr("no manifest")));
  EXPECT_THAT(kgen("cache merge cache --cache other"),
              Fails(3, HasSubstr("cannot write to the cache")));
  file_size_limit_ = RLIM_INFINITY;
  EXPECT_EQ(kgen_json("tune toy.yaml")["time_ms"], 2);
  EXPECT_EQ(kgen_json("cache verify --cache other")["whole"], 0);
  for (const auto& file : fs::recursive_directory_iterator(scratch_.path())) {
    EXPECT_FALSE(is_unfinished_write(file)) << file;
  }
}

}  // namespace
}  // namespace kgen::cli
