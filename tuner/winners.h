// Tuned programs in the cache.
//
// A workload has one entry for each GPU model that it was tuned on, and one for any other device.
// That last holds an estimate until the first tuning on a GPU replaces it.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/cache.h"
#include "tuner/record.h"
#include "tuner/setup.h"
#include "tuner/workload.h"

namespace kgen::tuner {

struct Tuned {
  runtime::Program program;
  Record record;

  runtime::Evidence evidence() const;
  double time_ms() const;  // the mean of the samples, or else the estimate
};

// The key of what a tuning on this device finds.
runtime::CacheKey key_for(const ir::Graph& graph, const Device& device);

// The entry tuned on this very device, or for a device that is no GPU, the one for any.
std::optional<Tuned> find_tuned(const Workload& workload, const Setup& setup);
// That one, or else the entry for any device.
std::optional<Tuned> find_usable(const Workload& workload, const Setup& setup);

// Throws MachineError unless a cache could be written there. Makes nothing.
void check_writable(const std::filesystem::path& cache_directory);

// Returns false if the cache keeps a measurement instead.
bool store_tuned(const Workload& workload, const Tuned& tuned, const Setup& setup);

}  // namespace kgen::tuner
