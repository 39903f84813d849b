// The one mainloop. A persistent block is teams of consumer warps and a producer warpgroup. Each
// team has a ring of stages and runs freely, so one team's epilogue hides under another's products.
// Pixels are the rows of a product and come through registers, so a plain box of the input serves
// every tap. Weights are read from shared memory, where they stay or stream by.
//
// A further warpgroup may run a prologue; see persistent.cuh.
//
// A tile is Tile::kSteps steps through the input channels, and under im2col through the taps. A
// step is Tile::kStepStages stages.

// What one stage of a step holds.
struct StageContents {
  int depth;        // of its box, from the tile's origin
  int first_panel;  // of its weights, within the step
  int panels;
};

// The stages of each step that a tile takes: all, or those whose planes are not all padding.
struct Planes {
  unsigned first, end;
};

template <typename Tile>
__device__ __forceinline__ Planes planes_inside(unsigned tile) {
  Planes planes = {0, Tile::kStepStages};
  if constexpr (Tile::kSkipsPlanes) {
    constexpr int kAxis = Tile::kDepthAxis, kBoxDepth = Tile::kBox.at[kAxis];
#pragma unroll
    for (int stage = 0; stage < Tile::kStepStages; ++stage) {
      const int first = Tile::origin(tile).at[kAxis] + Tile::contents(stage).depth;
      planes.first += first + kBoxDepth <= 0;
      planes.end -= first >= Tile::input_size(1).at[kAxis];
    }
  }
  return planes;
}

template <typename Tile>
struct SharedMemory {
  unsigned base;

  __device__ unsigned stage(unsigned team, unsigned slot) const {
    return base + Tile::kRingsOffset + (team * Tile::kRingDepth + slot) * Tile::kStageBytes;
  }
  __device__ Barrier full(unsigned team, unsigned slot) const { return barrier(team, slot); }
  __device__ Barrier empty(unsigned team, unsigned slot) const {
    return barrier(team, Tile::kRingDepth + slot);
  }
  // The first team's says that the resident weights have landed; another's, that it may begin.
  __device__ Barrier ready(unsigned team) const { return barrier(team, 2 * Tile::kRingDepth); }

 private:
  __device__ Barrier barrier(unsigned team, unsigned number) const {
    return {base + Tile::kBarriersOffset + 8 * (team * (2 * Tile::kRingDepth + 1) + number)};
  }
};

template <typename Tile>
struct Producer {
  static constexpr unsigned kThreads = Tile::kTeams > 2 ? 32 : 128 / Tile::kTeams;  // for a team
  static constexpr unsigned kPanelFloats = Tile::kOutChannels * 8;
  static constexpr unsigned kBoxArrivals = Tile::kTma ? 1 : kThreads;
  static constexpr unsigned kWeightArrivals = Tile::kWgmma ? 1 : kThreads;
  static constexpr unsigned kStageArrivals = kBoxArrivals + (Tile::kStreamed ? kWeightArrivals : 0);
  // The stages that a team is given before the next one starts, so that their epilogues alternate.
  static constexpr unsigned kHeadStart =
      Tile::kRingDepth + Tile::kSteps * Tile::kStepStages / Tile::kTeams;

  SharedMemory<Tile> shared;
  const float* packed;
  unsigned batch;
  unsigned team;
  unsigned thread;

  template <typename Input>
  __device__ void run(const Input& input, TileRange tiles) const {
    if (team >= Tile::kTeams || (Tile::kTma && thread > 0)) return;
    if (team > 0) {
      shared.ready(team).wait(0);
    } else if (!Tile::kStreamed) {
      copy_weights(shared.base, blockIdx.x % Tile::kSlices, 0, Tile::kSlicePanels, shared.ready(0));
    }

    const bool starts_next_team = team + 1 < Tile::kTeams && thread == 0;
    unsigned stages = 0;
    Cursor<Tile::kRingDepth> cursor;
    for_each_tile<Tile>(team, tiles, [&](unsigned tile, bool) KGEN_INLINE {
      const Box origin = Tile::origin(tile);
      const Planes planes = planes_inside<Tile>(tile);
#pragma unroll 1
      for (unsigned step = 0; step < Tile::kSteps; ++step) {
#pragma unroll
        for (unsigned stage = 0; stage < Tile::kStepStages; ++stage) {
          if (stage < planes.first || stage >= planes.end) continue;
          shared.empty(team, cursor.slot).wait(cursor.lap ^ 1);
          fill(cursor.slot, input, tile, origin, step, Tile::contents(stage));
          cursor.advance();
          shared.ready(team + 1).arrive(starts_next_team && ++stages == kHeadStart);
        }
      }
    });
    shared.ready(team + 1).arrive(starts_next_team && stages < kHeadStart);
    if constexpr (!Tile::kTma) wait_for_copies();

    // The block must outlive its neighbour's last arrivals.
    for (unsigned i = 0; Tile::kCluster > 1 && i < Tile::kRingDepth; ++i, cursor.advance()) {
      shared.empty(team, cursor.slot).wait(cursor.lap ^ 1);
    }
  }

 private:
  template <typename Input>
  __device__ void fill(unsigned slot, const Input& input, unsigned tile, Box box, unsigned step,
                       StageContents contents) const {
    const unsigned stage = shared.stage(team, slot);
    const Barrier full = shared.full(team, slot);
    if constexpr (Tile::kWgmma) fence_async_proxy();  // the consumers' loads come before the refill
    if constexpr (Tile::kStreamed) {
      // A pool across images may round their number up, and those past the end have no filter.
      const Offset image =
          Tile::kImageFilters ? min(box.at[4], Tile::input_size(batch).at[4] - 1) : 0;
      copy_weights(stage, image * Tile::kSlices + tile % Tile::kSlices,
                   step * Tile::kStepPanels + contents.first_panel, contents.panels, full);
    }
    box.at[Tile::kChannelAxis] += step / Tile::kLoopedTaps * Tile::kStepInChannels;
    box.at[Tile::kDepthAxis] += contents.depth;
    InputCopy<Tile, kThreads>{batch, thread}.run(stage + Tile::kBoxOffset, input, box,
                                                 step % Tile::kLoopedTaps, full);
  }

  __device__ void copy_weights(unsigned to, Offset slice, unsigned first_panel, unsigned panels,
                               Barrier landed) const {
    const float* from = packed + (slice * Tile::kSlicePanels + first_panel) * kPanelFloats;
    const unsigned floats = panels * kPanelFloats;
    if constexpr (Tile::kWgmma) {
      if (thread > 0) return;
      landed.arrive_expecting(4 * floats);
      if constexpr (Tile::kCluster == 1) {
        copy_bulk(to, from, 4 * floats, landed);
      } else {
        const unsigned share = floats / Tile::kCluster, first = blockIdx.x % Tile::kCluster * share;
        multicast_bulk<Tile::kCluster>(to + 4 * first, from + first, 4 * share, landed);
      }
    } else {
      for (unsigned i = 4 * thread; i < floats; i += 4 * kThreads)
        copy_async<16>(to + 4 * i, from + i);
      landed.arrive_after_copies();
    }
  }
};

// A stage as one consumer thread sees it.
template <typename Sums>
struct Stage {
  unsigned pixels;  // the thread's first element of the box
  unsigned weights_base;
  unsigned first_panel;
  Barrier full;
  unsigned lap;

  // ptxas would put off the additions of wide sums until it has no registers left, but it moves
  // nothing across a loop. The stage has landed, so this one ends at once.
  __device__ void end_row() const { full.wait(lap); }

  // In a swizzled box, `flip` selects the neighbouring 16 bytes.
  template <int kFloats>
  __device__ Floats<kFloats> load(unsigned offset, unsigned flip = 0) const {
    return load_shared<kFloats>((pixels ^ 4 * flip) + 4 * offset);
  }
  // The fragment whose rows lie `rows` past the thread's own, from byte `first` of each. The
  // swizzle repeats after 8 rows, so all taps share a few addresses.
  template <unsigned kRowBytes>
  __device__ Floats<4> matrices(unsigned rows, unsigned first) const {
    return load_matrices((swizzled<kRowBytes>(pixels + rows % 8 * kRowBytes) ^ first) +
                         rows / 8 * 8 * kRowBytes);
  }

  __device__ auto weights(unsigned panel) const {
    return Sums::weights(weights_base, first_panel + panel * Sums::kParts);
  }
};

template <typename Tile, typename Sums>
struct Ring {
  SharedMemory<Tile> shared;
  unsigned team;
  unsigned thread_offset;  // into a box, in bytes
  Cursor<Tile::kRingDepth> head, tail;

  __device__ Stage<Sums> acquire(unsigned step, unsigned first_panel) {
    const Barrier full = shared.full(team, head.slot);
    const unsigned stage = shared.stage(team, head.slot), lap = head.lap;
    full.wait(lap);
    head.advance();
    const unsigned pixels = stage + Tile::kBoxOffset + thread_offset;
    if constexpr (Tile::kStreamed) return {pixels, stage, 0, full, lap};
    return {pixels, shared.base, step * Tile::kStepPanels + first_panel, full, lap};
  }

  // Gives back the oldest stage that is held, to each producer that fills it.
  __device__ void release(bool enabled = true) {
    __syncwarp();
    const unsigned lane = threadIdx.x % 32;
    if constexpr (Tile::kCluster == 1) {
      shared.empty(team, tail.slot).arrive(enabled && lane == 0);
    } else {
      shared.empty(team, tail.slot).arrive_in(lane, enabled && lane < Tile::kCluster);
    }
    tail.advance(enabled);
  }
};

// Gives a fragment after `maps` has changed its terms. It is no generic lambda, since
// NVRTC 13.0 takes one for host code.
template <typename Tile, typename Maps>
struct FragmentMaps {
  Maps maps;
  unsigned tile;
  Team<Tile::kTeamThreads> team;

  __device__ __forceinline__ Floats<4> operator()(Floats<4> words, unsigned product,
                                                  unsigned repeat) const {
    using Element = typename Tile::Element;
    float terms[8];  // in fp32, only the even ones
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if constexpr (kIsSame<Element, float>) {
        terms[i] = words.at[i / 2];
      } else {
        terms[i] = Element::unpack(__float_as_uint(words.at[i / 2]), i % 2);
      }
    }
    maps(terms, tile, product, repeat, team);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kIsSame<Element, float>) {
        words.at[i] = terms[2 * i];
      } else {
        words.at[i] = __uint_as_float(Element::pack(terms[2 * i], terms[2 * i + 1]));
      }
    }
    return words;
  }
};

// A step may pass its fragments through `input_maps(terms, tile, product, repeat, team)`.
// `epilogue(acc, tile, team)` ends each tile.
template <typename Tile, typename Sums, typename Input, typename InputMaps, typename Epilogue,
          typename Pass = OnlyPass>
__device__ __forceinline__ void mainloop(const Input& input, const float* packed, unsigned batch,
                                         InputMaps input_maps, Epilogue epilogue, Pass pass = {}) {
  constexpr unsigned kConsumers = Tile::kTeams * Tile::kTeamThreads;
  extern __shared__ __align__(1024) unsigned char memory[];
  const SharedMemory<Tile> shared{static_cast<unsigned>(__cvta_generic_to_shared(memory))};

  if (threadIdx.x == 0) {
    for (unsigned team = 0; team < Tile::kTeams; ++team) {
      shared.ready(team).init(team == 0 ? Producer<Tile>::kWeightArrivals : 1);
      for (unsigned slot = 0; slot < Tile::kRingDepth; ++slot) {
        shared.full(team, slot).init(Producer<Tile>::kStageArrivals);
        shared.empty(team, slot).init(Tile::kCluster * Tile::kTeamThreads / 32);
      }
    }
    if constexpr (Tile::kWgmma) fence_async_proxy();
  }
  if constexpr (Tile::kCluster == 1) {
    __syncthreads();
  } else {
    sync_cluster();
  }

  // The shuffle tells ptxas that a warp's lanes agree, so addresses can live in uniform registers.
  const unsigned team = __shfl_sync(~0u, threadIdx.x / Tile::kTeamThreads, 0);
  TileRange tiles = {0, Tile::tile_count(batch)};
  if constexpr (Tile::kPrologueRegisters > 0) {
    if (threadIdx.x >= kConsumers + 128) {
      release_registers<Tile::kPrologueRegisters>();
      return pass.run_prologue(batch);
    }
    tiles = pass.tiles(batch);
  }
  if (team == Tile::kTeams) {
    if constexpr (Tile::kWgmma) release_registers<Tile::kProducerRegisters>();
    constexpr unsigned kThreads = Producer<Tile>::kThreads;
    const unsigned thread = threadIdx.x - kConsumers;
    Producer<Tile>{shared, packed, batch, thread / kThreads, thread % kThreads}.run(input, tiles);
  } else {
    if constexpr (Tile::kWgmma) claim_registers<Tile::kConsumerRegisters>();
    const Team<Tile::kTeamThreads> members{
        threadIdx.x % Tile::kTeamThreads, 1 + team,
        reinterpret_cast<float*>(memory + Tile::kScratchOffset + team * Tile::kScratchBytes)};
    Ring<Tile, Sums> ring{shared, team, Tile::thread_offset(members)};
    if constexpr (!Tile::kStreamed) shared.ready(0).wait(0);

    for_each_tile<Tile>(team, tiles, [&](unsigned tile, bool is_spare) KGEN_INLINE {
      const FragmentMaps<Tile, InputMaps> mapped{input_maps, tile, members};
      const Planes planes = planes_inside<Tile>(tile);
      Sums sums;
      sums.begin_tile();
#pragma unroll 1
      for (unsigned step = 0; step < Tile::kSteps; ++step)
        Tile::step(sums, ring, step, planes, mapped);
      sums.end_tile();
      if constexpr (Tile::kReleasesLate) ring.release();
      if (!is_spare) epilogue(sums.acc, tile, members);
    });
  }
}
