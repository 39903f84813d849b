// Bringing caches together, and the shards of a sweep.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/cache.h"
#include "tuner/progress.h"

namespace kgen::tuner {

// The shards of one sweep, on one GPU model.
struct Join {
  std::string name;
  std::string gpu;
  int shard_count = 0;
  std::vector<int> missing;
  std::string variant;  // the winner; empty if they were not joined
  std::string problem;  // why they were not
};

struct Merge {
  int copied = 0;
  int kept = 0;  // where the cache had the same entry, or a better one
  int unreadable = 0;
  std::vector<Join> joins;
};

// Copies the entries of other caches, which do not change. Of two with one key it keeps the
// measured, then the quiet, then the later. Then it joins each sweep whose shards are all in the
// cache; with `partial`, also those that lack some.
Merge merge(const runtime::Cache& cache, std::span<const std::string> sources, bool partial,
            Progress& progress);

}  // namespace kgen::tuner
