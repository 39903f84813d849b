#include "runtime/cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "support/container.h"
#include "tests/runtime/sample.h"
#include "tests/testing/errors.h"
#include "tests/testing/files.h"

namespace kgen::runtime {
namespace {

namespace fs = std::filesystem;
using testing::contains;

class CacheTest : public ::testing::Test {
 protected:
  CacheEntry entry(Evidence evidence = Evidence::kEstimated, double time_ms = 0.1) const {
    return {key, sample_program(), evidence, time_ms, R"({"variant": "a"})"};
  }

  testing::ScratchDir scratch;
  std::vector<std::string> warnings;
  Cache cache{scratch / "cache", [this](const std::string& text) { warnings.push_back(text); }};
  CacheKey key{"graph", {{"GPU", "H100"}, {"NVRTC version", "13.0"}, {"precision", "tf32"}}};
};

TEST_F(CacheTest, AMissIsSilentAndWritesNothing) {
  EXPECT_FALSE(cache.find(key));
  EXPECT_FALSE(cache.explain_miss(key));
  EXPECT_TRUE(cache.find_name("sample").empty());
  EXPECT_TRUE(warnings.empty());
  EXPECT_FALSE(fs::exists(cache.directory()));
}

TEST_F(CacheTest, KeepsAnEntryExactlyEvenWhenMoved) {
  ASSERT_TRUE(cache.store(entry()));
  cache.add_name("sample", key);
  fs::rename(cache.directory(), scratch / "elsewhere");
  const Cache moved(scratch / "elsewhere/", nullptr);
  EXPECT_TRUE(moved.find(key) == entry());
  EXPECT_TRUE(moved.find_name("sample") == std::vector{entry()});
}

// The folder was written once and must never be written again: users hold such caches.
TEST_F(CacheTest, Version1StillHits) {
  const Cache old(data_file("version1-cache"), nullptr);
  const std::optional<CacheEntry> found = old.find(key);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->program.name, "empty");
  EXPECT_EQ(found->evidence, Evidence::kEstimated);
  EXPECT_EQ(found->time_ms, 0.1);
  EXPECT_EQ(found->details, entry().details);
  EXPECT_EQ(old.find_name("empty").size(), 1u);
}

TEST_F(CacheTest, KeysThatDifferAnywhereHaveTheirOwnEntries) {
  EXPECT_NE(cache.path_of({"g", {{"ab", "c"}}}), cache.path_of({"g", {{"a", "bc"}}}));
  EXPECT_NE(cache.path_of({"g", {{"a", ""}}}), cache.path_of({"g", {}}));
  EXPECT_NE(cache.path_of({"g", {}}), cache.path_of({"h", {}}));
}

TEST_F(CacheTest, AMissNamesTheFieldsThatDifferFromTheNearestEntry) {
  cache.store(entry());
  key.fields["GPU"] = "A100";
  key.fields["precision"] = "fp32";
  cache.store(entry());
  EXPECT_EQ(cache.find_workload("graph").size(), 2u);

  key.fields["NVRTC version"] = "13.1";
  key.fields["protocol"] = "2";
  EXPECT_FALSE(cache.find(key));
  EXPECT_EQ(cache.explain_miss(key),
            "the nearest cache entry differs in NVRTC version ('13.0' there, '13.1' here) and "
            "protocol (not set there, '2' here)");
}

TEST_F(CacheTest, AnEstimateNeverReplacesAMeasurement) {
  EXPECT_TRUE(cache.store(entry(Evidence::kEstimated, 1)));
  EXPECT_TRUE(cache.store(entry(Evidence::kEstimated, 2)));
  EXPECT_TRUE(cache.store(entry(Evidence::kMeasured, 3)));
  EXPECT_FALSE(cache.store(entry(Evidence::kEstimated, 4)));
  EXPECT_EQ(cache.find(key)->time_ms, 3);
  EXPECT_TRUE(cache.store(entry(Evidence::kMeasured, 5)));
  EXPECT_EQ(cache.find(key)->time_ms, 5);
}

TEST_F(CacheTest, AMeasurementSurvivesRacingEstimates) {
  for (int round = 0; round < 10; ++round) {
    key.workload = std::to_string(round);
    {
      std::vector<std::jthread> writers;
      for (int writer = 0; writer < 4; ++writer) {
        const Evidence evidence = writer == 0 ? Evidence::kMeasured : Evidence::kEstimated;
        writers.emplace_back([this, evidence] { cache.store(entry(evidence)); });
      }
    }
    EXPECT_EQ(cache.find(key)->evidence, Evidence::kMeasured);
  }
}

TEST_F(CacheTest, RacingTunersDoTheWorkOnce) {
  std::atomic<int> tunings = 0;
  {
    std::vector<std::jthread> tuners;
    for (int tuner = 0; tuner < 8; ++tuner) {
      tuners.emplace_back([&] {
        const auto lock = cache.lock(key, nullptr);
        if (cache.find(key)) return;
        ++tunings;
        cache.store(entry());
      });
    }
  }
  EXPECT_EQ(tunings, 1);
}

TEST_F(CacheTest, ADamagedEntryIsAMissWithAWarningAndCanBeReplaced) {
  cache.store(entry(Evidence::kMeasured));
  std::string bytes = read_file(cache.path_of(key));
  bytes[bytes.size() / 2] ^= 1;
  write_file_atomically(cache.path_of(key), bytes);

  EXPECT_FALSE(cache.find(key));
  EXPECT_FALSE(cache.explain_miss(key));
  EXPECT_TRUE(cache.store(entry()));
  EXPECT_TRUE(cache.find(key));
  ASSERT_EQ(warnings.size(), 1u);
  EXPECT_TRUE(contains(warnings[0], {cache.path_of(key).string(), "damaged"}));
}

TEST_F(CacheTest, NoByteOfAnEntryCanFlipUnnoticed) {
  cache.store(entry());
  const std::string whole = read_file(cache.path_of(key));
  std::fstream file(cache.path_of(key), std::ios::in | std::ios::out | std::ios::binary);
  for (int offset = 0; offset < std::ssize(whole); ++offset) {
    file.seekp(offset).put(static_cast<char>(whole[offset] ^ (1 << offset % 8))).flush();
    ASSERT_FALSE(cache.find(key)) << offset;
    file.seekp(offset).put(whole[offset]).flush();
  }
  EXPECT_EQ(warnings.size(), whole.size());
  EXPECT_TRUE(cache.find(key));
}

TEST_F(CacheTest, ANewerOrMisplacedEntryIsAMissWithAWarning) {
  cache.store(entry());
  const CacheKey other{"graph", {}};
  fs::copy_file(cache.path_of(key), cache.path_of(other));
  write_file_atomically(cache.path_of(key), pack_container({"KGENTUNE", 2, ""}, {}));

  EXPECT_FALSE(cache.find(other));
  EXPECT_FALSE(cache.find(key));
  ASSERT_EQ(warnings.size(), 2u);
  EXPECT_TRUE(contains(warnings[0], {"another key"}));
  EXPECT_TRUE(contains(warnings[1], {"upgrade kgen"}));
}

TEST_F(CacheTest, AKilledWriterLeavesAWholeEntryAndNoLock) {
  const CacheEntry versions[] = {entry(Evidence::kEstimated, 1), entry(Evidence::kEstimated, 2)};
  cache.store(versions[0]);
  for (int round = 0; round < 200; ++round) {
    const pid_t writer = fork();
    ASSERT_GE(writer, 0);
    if (writer == 0) {
      const auto lock = cache.lock(key, nullptr);
      for (int turn = 0; turn < 10000; ++turn) cache.store(versions[turn % 2]);
      _exit(0);
    }
    usleep(50 * round);
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);

    const auto lock = cache.lock(key, [] { ADD_FAILURE() << "the lock outlived its holder"; });
    const std::vector<CacheEntry> found = cache.find_workload(key.workload);
    ASSERT_EQ(found.size(), 1u);
    EXPECT_TRUE(found[0] == versions[0] || found[0] == versions[1]);
  }
  EXPECT_TRUE(warnings.empty());
}

TEST_F(CacheTest, OnlyStoringFailsWhereNothingCanBeWritten) {
  const Cache blocked(scratch.write("file", "") / "cache", nullptr);
  EXPECT_FALSE(blocked.find(key));
  EXPECT_FALSE(blocked.lock(key, nullptr));
  blocked.add_name("sample", key);
  EXPECT_TRUE(
      testing::throws<MachineError>([&] { blocked.store(entry()); }, {"file/cache", "--cache"}));
}

TEST_F(CacheTest, NamesShareEntriesAndAreNeverPaths) {
  cache.store(entry());
  cache.add_name("first", key);
  cache.add_name("../../second", key);
  cache.add_name("first", {"pruned", {}});
  EXPECT_EQ(cache.find_name("first").size(), 1u);
  EXPECT_EQ(cache.find_name("../../second").size(), 1u);
  EXPECT_TRUE(cache.find_name("third").empty());
  EXPECT_FALSE(fs::exists(scratch / "second"));
}

TEST(CacheDirectory, FollowsTheEnvironment) {
  setenv("HOME", "/home/user", 1);
  setenv("XDG_CACHE_HOME", "", 1);
  unsetenv("KGEN_CACHE");
  EXPECT_EQ(Cache::default_directory(), "/home/user/.cache/kgen");
  setenv("XDG_CACHE_HOME", "/xdg", 1);
  EXPECT_EQ(Cache::default_directory(), "/xdg/kgen");
  setenv("KGEN_CACHE", "mine", 1);
  EXPECT_EQ(Cache::default_directory(), "mine");
}

}  // namespace
}  // namespace kgen::runtime
