// How long `kgen tune` takes on a hit, before and after its cache grows by 10,000 entries.
//
//   build/tests/bin/cache_hit build/bin/kgen specs/conv2d_mul_lrelu_gelu.yaml EMPTY_FOLDER
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "runtime/cache.h"
#include "support/error.h"

namespace {

constexpr int kEntries = 10000;
constexpr int kRuns = 21;

double seconds_to_run(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, arguments[0], &quiet, nullptr, arguments.data(), environ) == 0) {
    waitpid(child, &status, 0);
  }
  posix_spawn_file_actions_destroy(&quiet);
  if (status != 0) throw kgen::InputError(words[0] + " failed");
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void time_hits(const std::vector<std::string>& command, const kgen::runtime::Cache& cache) {
  std::vector<double> seconds(kRuns);
  for (double& each : seconds) each = seconds_to_run(command);
  std::sort(seconds.begin(), seconds.end());
  std::printf("%5zu entries: median %.3f s, longest %.3f s\n", cache.entry_files().size(),
              seconds[kRuns / 2], seconds.back());
}

// Half are other chains, and half are this chain from other set-ups, which lie in the hit's folder.
void fill(const kgen::runtime::Cache& cache) {
  const kgen::runtime::CacheEntry winner = cache.read(cache.entry_files().front());
  for (int i = 0; i < kEntries; ++i) {
    kgen::runtime::CacheEntry entry = winner;
    (i % 2 ? entry.key.workload : entry.key.fields["generator"]) = std::to_string(i);
    cache.store(entry);
    cache.add_name(std::to_string(i), entry.key);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw kgen::InputError("usage: cache_hit KGEN SPEC EMPTY_FOLDER");
  const std::string folder = argv[3];
  const kgen::runtime::Cache cache(folder, nullptr);
  if (!cache.entry_files().empty()) throw kgen::InputError(folder + " is a cache already");
  const std::vector<std::string> tune = {argv[1],    "tune",     argv[2], "--device",
                                         "emulator", "--budget", "1s",    "--cache",
                                         folder,     "--out",    folder};
  seconds_to_run(tune);
  time_hits(tune, cache);
  fill(cache);
  time_hits(tune, cache);
} catch (const kgen::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
