#include "tuner/judge/shard.h"

#include <charconv>

#include "support/error.h"

namespace kgen::judge {
namespace {

constexpr int kMostShards = 10000;

}  // namespace

std::string Shard::text() const { return kgen::format("{}/{}", number, count); }

Shard parse_shard(const std::string& text) {
  Shard shard{-1, 0};
  const char* end = text.data() + text.size();
  const char* next = std::from_chars(text.data(), end, shard.number).ptr;
  if (next != end && *next == '/') next = std::from_chars(next + 1, end, shard.count).ptr;
  if (next != end || shard.count < 1 || shard.count > kMostShards || shard.number < 0 ||
      shard.number > shard.count) {
    throw InputError(
        kgen::format("the shard is '{}'; give I/N with I from 1 to N and N up to {}, such as 2/8",
                     text, kMostShards));
  }
  if (shard.number == 0) shard.number = shard.count;
  return shard;
}

}  // namespace kgen::judge
