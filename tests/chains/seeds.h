// Which random chains a test draws. scripts/fuzz-chains asks for others.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace kgen::testing {

inline std::vector<uint64_t> chain_seeds(uint64_t default_count) {
  const auto setting = [](const char* name, uint64_t fallback) -> uint64_t {
    const char* text = std::getenv(name);
    return text ? std::strtoull(text, nullptr, 10) : fallback;
  };
  std::vector<uint64_t> seeds(setting("KGEN_CHAIN_COUNT", default_count));
  std::iota(seeds.begin(), seeds.end(), setting("KGEN_FIRST_SEED", 0));
  return seeds;
}

}  // namespace kgen::testing
