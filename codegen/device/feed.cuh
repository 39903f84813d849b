// How a layer's input reaches a stage: by TMA, or by hand for the tensors that TMA cannot take and
// for GPUs without it. Either way, what lies outside the tensor is zero.

struct Strides {
  Offset at[5];  // in elements
};

// Where the windows of an im2col feed lie along one axis of the input.
struct WindowAxis {
  int positions, step, first, taps, dilation;
};

struct Windows {
  int rank;
  WindowAxis along[3];  // width, height and depth
};

// A swizzle XORs the number of each 16 bytes in a row with that of their 128-byte line.
template <unsigned kRowBytes>
__device__ __forceinline__ unsigned swizzled(unsigned offset) {
  return kRowBytes == 0 ? offset : offset ^ (offset / 8 & kRowBytes - 16);
}

// One of the kThreads that fill a team's stages.
template <typename Tile, unsigned kThreads>
struct InputCopy {
  using Element = typename Tile::Element;
  static constexpr unsigned kPiece = Tile::kCopyElements;

  unsigned batch;
  unsigned thread;

  // Under im2col, `box` is a channel and a row of the result, and `tap` is in the filter.
  __device__ void run(unsigned to, const TensorMap& map, Box box, unsigned tap,
                      Barrier landed) const {
    landed.arrive_expecting(Tile::kBoxBytes);
    if constexpr (Tile::kIm2col) {
      const Box offset = tap_offset(tap);
      using Short = unsigned short;
      copy_windows<Tile::kWindows.rank>(
          to, map, window_at(box.at[0], box.at[1]).at,
          {Short(offset.at[1]), Short(offset.at[2]), Short(offset.at[3])}, landed);
    } else {
      copy_box(to, map, box.at, landed);
    }
  }

  __device__ void run(unsigned to, const Element* x, Box box, unsigned tap, Barrier landed) const {
    if constexpr (Tile::kIm2col) {
      gather_windows(to, x, box, tap);
    } else {
      gather_box(to, x, box);
    }
    landed.arrive_after_copies();
  }

 private:
  // Where the window of a row of the result starts.
  __device__ static Box window_at(int channel, unsigned row) {
    constexpr Windows kWindows = Tile::kWindows;
    Box start = {channel};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      start.at[1 + i] =
          int(row % kWindows.along[i].positions) * kWindows.along[i].step + kWindows.along[i].first;
      row /= kWindows.along[i].positions;
    }
    start.at[4] = row;
    return start;
  }

  __device__ static Box tap_offset(unsigned tap) {
    constexpr Windows kWindows = Tile::kWindows;
    Box offset = {};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      offset.at[1 + i] = tap % kWindows.along[i].taps * kWindows.along[i].dilation;
      tap /= kWindows.along[i].taps;
    }
    return offset;
  }

  // To element `number` of the box. A row's last piece may be short.
  __device__ void copy_piece(unsigned to, unsigned number, const Element* x, Box at) const {
    constexpr Strides kStrides = Tile::kInputStrides;
    const Box size = Tile::input_size(batch);
    bool inside = true;
    Offset offset = 0;
#pragma unroll
    for (int axis = 0; axis < 5; ++axis) {
      inside &= unsigned(at.at[axis]) < unsigned(size.at[axis]);
      offset += unsigned(at.at[axis]) * kStrides.at[axis];
    }
    const unsigned elements =
        size.at[0] % kPiece == 0 ? kPiece : min(kPiece, unsigned(size.at[0] - at.at[0]));
    copy_async<kPiece * sizeof(Element)>(
        to + swizzled<Tile::kSwizzleBytes>(number * sizeof(Element)), inside ? x + offset : x,
        inside ? elements * sizeof(Element) : 0);
  }

  // A thread finds a piece of one slice along axis 3, and then copies that piece of every slice.
  __device__ void gather_box(unsigned to, const Element* x, Box box) const {
    constexpr Box kBox = Tile::kBox;
    constexpr unsigned kSlice = kBox.at[0] * kBox.at[1] * kBox.at[2];
#pragma unroll 1
    for (unsigned i = kPiece * thread; i < kSlice * kBox.at[4]; i += kPiece * kThreads) {
      Box at = box;
      at.at[0] += i % kBox.at[0];
      at.at[1] += i / kBox.at[0] % kBox.at[1];
      at.at[2] += i % kSlice / (kBox.at[0] * kBox.at[1]);
      at.at[4] += i / kSlice;
#pragma unroll 4
      for (int slice = 0; slice < kBox.at[3]; ++slice, ++at.at[3]) {
        copy_piece(to, (i / kSlice * kBox.at[3] + slice) * kSlice + i % kSlice, x, at);
      }
    }
  }

  __device__ void gather_windows(unsigned to, const Element* x, Box box, unsigned tap) const {
    constexpr Box kBox = Tile::kBox;
    const Box offset = tap_offset(tap);
#pragma unroll 1
    for (unsigned i = kPiece * thread; i < kBox.at[0] * kBox.at[1]; i += kPiece * kThreads) {
      Box at = window_at(box.at[0] + i % kBox.at[0], box.at[1] + i / kBox.at[0]);
#pragma unroll
      for (int axis = 1; axis < 4; ++axis) at.at[axis] += offset.at[axis];
      copy_piece(to, i, x, at);
    }
  }
};
