// One entry of the cache, and its bytes. docs/formats.md has the layout.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/program/program.h"
#include "support/container.h"

namespace kgen::runtime {

// Everything that shapes a tuning's result: content only, never a path or a spec's name.
struct CacheKey {
  // What is computed: the graph's fingerprint, say. Entries with one workload lie together, and a
  // miss is explained by comparing with them.
  std::string workload;
  // How and where, by name: "precision", "GPU", "NVRTC version"... Both show in messages.
  std::map<std::string, std::string> fields;

  bool operator==(const CacheKey&) const = default;
};

// The field that names the model of GPU on which a winner was measured.
inline constexpr const char* kGpuField = "GPU";

struct CacheEntry {
  CacheKey key;
  Program program;
  Evidence evidence = Evidence::kEstimated;  // or kMeasured
  double time_ms = 0;
  std::string details;  // the tuner's own JSON text, kept byte for byte

  bool operator==(const CacheEntry&) const = default;
};

std::string encode_entry(const CacheEntry& entry);
// Throws NewerFormatError or DamagedFileError, whose messages start with `origin`.
CacheEntry decode_entry(std::string_view bytes, const std::string& origin);

DamagedFileError damaged_entry(const std::string& origin, std::string_view problem);

}  // namespace kgen::runtime
