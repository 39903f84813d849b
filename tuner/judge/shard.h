// One of several parts of a sweep.
#pragma once

#include <cstddef>
#include <string>

namespace kgen::judge {

struct Shard {
  int number = 1;  // from 1
  int count = 1;

  bool is_whole() const { return count == 1; }
  // The model's ranking is dealt out like cards, so each shard gets some of the best.
  bool holds(size_t rank) const { return static_cast<int>(rank % count) == number - 1; }
  std::string text() const;  // "2/8"
};

// "I/N". Shard 0 is shard N, so that job arrays may count from 0 or from 1. Throws InputError.
Shard parse_shard(const std::string& text);

}  // namespace kgen::judge
