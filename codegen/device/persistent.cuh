// What persistent kernels share: how their warpgroups divide the registers and the tiles.

// A large lambda is otherwise inlined so late that the accumulators stay in local memory.
#define KGEN_INLINE __attribute__((always_inline))

// A warpgroup gives up the registers beyond this many a thread, or waits to get them from others.
template <unsigned kRegisters>
__device__ __forceinline__ void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <unsigned kRegisters>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

struct Box {
  int at[5];  // innermost axis first
};

// A place in a ring of stages.
template <int kDepth>
struct Cursor {
  unsigned slot = 0;
  unsigned lap = 0;  // its parity

  __device__ void advance(bool enabled = true) {
    slot += enabled;
    lap ^= slot == kDepth;
    slot = slot == kDepth ? 0 : slot;
  }
};

// The tiles of one launch: all, or with a prologue those of one chunk of the batch.
struct TileRange {
  unsigned first, end;

  // The first that is `number` more than a multiple of `stride`. So a block has the same tiles
  // however the batch is cut.
  __device__ unsigned first_of(unsigned number, unsigned stride) const {
    return first + (number + stride - first % stride) % stride;
  }
};

// Tiles are dealt out in raster order, first across blocks and then across teams. So the SMs' loads
// differ by one tile at most, and the tiles in flight find their halos in L2. A tile's number has
// its slice of the channels as the lowest digit; a block with resident weights keeps to one slice,
// since the grid is a multiple of their number.
//
// The blocks of a cluster take tiles of one slice, in step, so that they can share its weights.
// Where too few are left, a block repeats its neighbour's, and is told that its tile is spare.
template <typename Tile, typename Body>
__device__ __forceinline__ void for_each_tile(unsigned team, TileRange tiles, Body body) {
  constexpr unsigned kCluster = Tile::kCluster, kSlices = Tile::kSlices;
  const unsigned pieces = tiles.end / kSlices;
  const unsigned turns = kCluster == 1 ? tiles.end : (pieces + kCluster - 1) / kCluster * kSlices;
  const unsigned clusters = gridDim.x / kCluster, stride = Tile::kTeams * clusters;
  unsigned turn = team * clusters + blockIdx.x / kCluster;
  if (tiles.first > 0) turn = tiles.first_of(turn, stride);
  for (; turn < turns; turn += stride) {
    if constexpr (kCluster == 1) {
      body(turn, false);
    } else {
      const unsigned piece = turn / kSlices * kCluster + blockIdx.x % kCluster;
      body(min(piece, pieces - 1) * kSlices + turn % kSlices, piece >= pieces);
    }
  }
}

// One pass of a kernel with a prologue; see tensor/prologue.h.
template <typename Chunks, typename Prologue>
struct Pass {
  unsigned number;
  Prologue prologue;

  __device__ TileRange tiles(unsigned batch, unsigned ahead = 0) const {
    return {Chunks::first_tile(number + ahead, batch),
            Chunks::first_tile(number + ahead + 1, batch)};
  }

  // The prologue's blocks are dealt out with the next chunk's tiles, some to each.
  __device__ void run_prologue(unsigned batch) const {
    const TileRange next = tiles(batch, 1);
    const unsigned warp = threadIdx.x / 32 % 4, stride = 4 * gridDim.x;
    for (unsigned tile = next.first_of(warp * gridDim.x + blockIdx.x, stride); tile < next.end;
         tile += stride) {
#pragma unroll 1
      for (unsigned i = tile % Chunks::kSampleTiles; i < Chunks::kSampleBlocks;
           i += Chunks::kSampleTiles)
        prologue(tile / Chunks::kSampleTiles * Chunks::kSampleBlocks + i, {threadIdx.x % 32});
    }
  }
};

template <typename Chunks, typename Prologue>
__device__ Pass<Chunks, Prologue> in_pass(unsigned number, Prologue prologue) {
  return {number, prologue};
}

struct OnlyPass {};
