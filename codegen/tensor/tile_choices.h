// The tiles that a layer could take, before anything has ranked them.
#pragma once

#include <string>
#include <vector>

#include "codegen/tensor/design.h"

namespace kgen::codegen {

inline constexpr int kLeastRingDepth = 2;
inline constexpr int kMaxRingDepth = 8;
// Any SM has a neighbour for that. More would leave some idle.
inline constexpr int kClusterBlocks = 2;

// Each has its teams, channels, step and spread. Shared memory and the tuner decide the rest.
std::vector<Tile> tile_choices(const Layer& layer, const hardware::Gpu& gpu);

// Why there are none.
std::string why_no_choices(const Layer& layer, const hardware::Gpu& gpu);

// Whether a cluster's blocks could take tiles of one slice, and multicast its weights.
bool can_share_weights(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu);

// Whether the tile is of a kind that is offered for some size of the layer. It may be that of a
// larger layer, or have been read from a file.
bool is_well_formed(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu);

}  // namespace kgen::codegen
