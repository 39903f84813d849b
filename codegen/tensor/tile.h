// The few choices that make a tensor-core kernel. All else is derived from them, in design.h.
//
// A tile is the piece of a layer's result that one team computes at a time. A team is one to three
// consumer warpgroups, and a ring is its pipeline of stages in shared memory. (Two teams are
// CUTLASS's ping-pong schedule, and one team of two warpgroups is its cooperative one.) A term is
// one index along K: an input channel at a tap. A step is one turn of the loop along K. A quad is
// four neighbouring lanes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/base/arithmetic.h"

namespace kgen::codegen {

enum class FeedKind { kPlanar, kLinear, kBox, kRows, kIm2col };  // see feed.h

// Which products a thread forms in one step.
struct StepShape {
  static constexpr int kChannelQuads = -1;
  static constexpr int kNoFold = -1;

  // The accumulators of a thread along each spatial axis, each with all phases. Along the width
  // they lie a whole team's pixels apart.
  std::array<int, 3> repeats = {1, 1, 1};
  int in_channels = 8;
  // What the terms of a quad's four lanes run along: channels, or the taps of a spatial axis
  // where channels are too few.
  int quad_axis = kChannelQuads;
  bool splits_depth = false;  // each input plane is a stage of its own
  FeedKind feed = FeedKind::kPlanar;
  bool joins_rows = false;  // terms that do not fill a product share one with other filter rows'
  int fold_axis = kNoFold;  // whose taps are folded into N; see folded_taps.h

  bool has_channel_quads() const { return quad_axis == kChannelQuads; }
  bool folds_taps() const { return fold_axis != kNoFold; }
  int repeat_count() const { return repeats[0] * repeats[1] * repeats[2]; }
  auto operator<=>(const StepShape&) const = default;
};

// How the batch is cut, for a tile that has a prologue; see prologue.h.
struct Chunks {
  int count = 1;
  int growth = 0;  // -1, 0 or 1: each is 4/3 to this power times as large as the one before

  std::string suffix() const;  // of the tile's name
  // Takes that off a name.
  static Chunks split_off(std::string& tile_name);
  bool operator==(const Chunks&) const = default;
};

// For example, in n64-r1x4x1-s1x1x2x16-t2x1-k8 a team's 32 quads lie 2 high and 16 wide. Each holds
// 4 rows of 2 pixels, so the tile is 8 by 32 pixels by 64 channels, and a thread has 128
// accumulators. A step takes 8 input channels through all taps.
struct Tile {
  int out_channels = 64;  // the N of a product, and one slice of the weights
  StepShape step;
  // A team's rows along each spatial axis, and across images. The planar feed counts quads, each of
  // which holds two neighbouring pixels.
  std::array<int, 3> spread = {1, 1, 32};
  int images = 1;
  int teams = 2;
  int warpgroups = 1;     // in a team
  bool streamed = false;  // weights come with each stage, in place of staying in shared memory
  bool swizzled = false;  // weights are under the 128-byte swizzle
  int cluster = 1;        // blocks that share each copy of streamed weights
  int ring_depth = 2;
  // The fragments of one commit group. Two such groups' are in registers at once: one in flight,
  // and one being loaded.
  int commit_fragments = 3;
  Chunks chunks;

  bool has_prologue() const { return chunks.count > 1; }
  int team_threads() const { return kWarpgroupThreads * warpgroups; }
  std::string name() const;
  std::string shape_name() const;  // its beginning, without the ring, commit groups or swizzle
  std::vector<std::pair<std::string, int64_t>> parameters() const;
  // The inverse. None unless these are exactly a tile's parameters, each within its type.
  static std::optional<Tile> from_parameters(const std::map<std::string, int64_t>& parameters);
};

}  // namespace kgen::codegen
