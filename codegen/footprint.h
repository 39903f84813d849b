// What each kernel of a variant touches and how its blocks are numbered, for those who run only a
// few of them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "codegen/variants.h"

namespace kgen::codegen {

// One digit of a block's number, which says where the block lies along some axis. In a persistent
// kernel the number is a tile's.
struct BlockDigit {
  int64_t place = 1;
  int64_t extent = 1;
  bool is_uneven = false;  // the work may differ all along it, and not only in the last block
};

struct Footprint {
  std::string name;  // of its launch
  bool at_bind_time = false;
  bool is_prologue = false;            // it has the launch and the blocks of the kernel after it
  const ir::Kernel* kernel = nullptr;  // in the variant's plan
  std::vector<BlockDigit> digits;      // at the graph's batch
  std::map<ir::NodeId, runtime::Pointer> loads;
  std::map<ir::NodeId, runtime::Pointer> stores;

  // The launch that packs its filter, if there is one, writes these equal slices in order: those of
  // each image, if it has its own.
  std::string pack_name;
  int64_t slices = 1;
  int64_t images = 1;
  int64_t blocks_per_image = std::numeric_limits<int64_t>::max();

  // A cluster's blocks take tiles of one slice. So with 3 slices, blocks 0 to 5 have the tiles 0,
  // 3, 1, 4, 2 and 5.
  int64_t cluster_blocks = 1;
  uint64_t block_of(uint64_t tile) const {
    const uint64_t slice = tile % slices, piece = tile / slices;
    return (piece / cluster_blocks * slices + slice) * cluster_blocks + piece % cluster_blocks;
  }

  int64_t slice_of(int64_t block) const {
    const int64_t each = slices / images;
    return block / blocks_per_image * each + block % each;
  }
};

// In the order in which they run, those of bind time first.
std::vector<Footprint> footprints(const Variant& variant);

}  // namespace kgen::codegen
