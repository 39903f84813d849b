#include "codegen/tensor/tile.h"

#include <llvm/ADT/StringRef.h>

#include "support/format.h"

namespace kgen::codegen {
namespace {

// A stored recipe may lack these.
constexpr const char* kCluster = "cluster";
constexpr const char* kJoinsRows = "joins_rows";
constexpr const char* kFoldAxis = "fold_axis";
constexpr const char* kChunks = "chunks";
constexpr const char* kChunkGrowth = "chunk_growth";

// Manifests and stored recipes have these names.
void for_each_parameter(auto& tile, const auto& visit) {
  visit("channels", tile.out_channels);
  visit("repeats_depth", tile.step.repeats[0]);
  visit("repeats_height", tile.step.repeats[1]);
  visit("repeats_width", tile.step.repeats[2]);
  visit("spread_images", tile.images);
  visit("spread_depth", tile.spread[0]);
  visit("spread_height", tile.spread[1]);
  visit("spread_width", tile.spread[2]);
  visit("teams", tile.teams);
  visit("warpgroups", tile.warpgroups);
  visit("step_channels", tile.step.in_channels);
  visit("quad_axis", tile.step.quad_axis);
  visit("splits_depth", tile.step.splits_depth);
  visit("feed", tile.step.feed);
  visit("streamed", tile.streamed);
  visit("swizzled", tile.swizzled);
  visit("ring_depth", tile.ring_depth);
  visit("group_fragments", tile.commit_fragments);
  visit(kCluster, tile.cluster);
  visit(kJoinsRows, tile.step.joins_rows);
  visit(kFoldAxis, tile.step.fold_axis);
  visit(kChunks, tile.chunks.count);
  visit(kChunkGrowth, tile.chunks.growth);
}

}  // namespace

std::string Chunks::suffix() const {
  if (count == 1) return "";
  return kgen::format("-chunks{}{}", count, growth < 0 ? "-falling" : growth > 0 ? "-rising" : "");
}

Chunks Chunks::split_off(std::string& tile_name) {
  auto [rest, suffix] = llvm::StringRef(tile_name).split("-chunks");
  Chunks chunks = {.growth = suffix.endswith("-rising") - suffix.endswith("-falling")};
  if (suffix.consumeInteger(10, chunks.count)) return {};
  tile_name.resize(rest.size());
  return chunks;
}

std::string Tile::shape_name() const {
  std::string text =
      kgen::format("n{}-r{}-s{}x{}-t{}x{}-k{}", out_channels, join(step.repeats, "x"), images,
                   join(spread, "x"), teams, warpgroups, step.in_channels);
  if (!step.has_channel_quads()) text += "dh"[step.quad_axis];
  constexpr const char* kFeeds[] = {"", "", "-box", "-rows", "-im2col"};  // by FeedKind
  text += kFeeds[static_cast<int>(step.feed)];
  if (step.splits_depth) text += "-planes";
  if (step.joins_rows) text += "-joined";
  if (step.folds_taps()) text += step.fold_axis == 0 ? "-folddepth" : "-foldheight";
  if (streamed) text += "-streamed";
  if (cluster > 1) text += kgen::format("-cluster{}", cluster);
  return text;
}

std::string Tile::name() const {
  return shape_name() +
         kgen::format("-ring{}-g{}{}", ring_depth, commit_fragments, swizzled ? "-swizzled" : "") +
         chunks.suffix();
}

std::vector<std::pair<std::string, int64_t>> Tile::parameters() const {
  std::vector<std::pair<std::string, int64_t>> result;
  for_each_parameter(*this, [&](const char* name, auto value) {
    result.emplace_back(name, static_cast<int64_t>(value));
  });
  return result;
}

std::optional<Tile> Tile::from_parameters(const std::map<std::string, int64_t>& parameters) {
  Tile tile;
  for_each_parameter(tile, [&]<typename Member>(const char* name, Member& member) {
    if (parameters.contains(name)) member = static_cast<Member>(parameters.at(name));
  });
  const auto all = tile.parameters();
  std::map taken(all.begin(), all.end());
  for (const char* name : {kCluster, kJoinsRows, kFoldAxis, kChunks, kChunkGrowth}) {
    if (!parameters.contains(name)) taken.erase(name);
  }
  return taken == parameters ? std::optional(tile) : std::nullopt;
}

}  // namespace kgen::codegen
