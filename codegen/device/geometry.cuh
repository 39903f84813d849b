// The geometry of the plain sources. Every shape has three spatial axes here, the missing ones of
// size 1.

struct Axis {
  int input, output, taps, stride, dilation, pad_before, pad_after;
  Offset input_stride;  // in elements
};

// A place in the result, in one image of a contraction or one plane of a pool.
struct Pixel {
  bool valid;
  Offset start;  // of that image or plane in the input
  int d, h, w;
};

// The results that one thread holds of a depthwise layer or a pool, as [row][column][channel]. Its
// loads are aligned vectors: `load_width` columns where the width is innermost, or else channels.
struct Patch {
  int rows, columns, channels, load_width;
};

// How far before a patch's first window the load lies that holds its start.
template <Axis kWidth, Patch kPatch>
constexpr int kSkipped =
    (kPatch.load_width - kWidth.pad_before % kPatch.load_width) % kPatch.load_width;

// The input position that `tap` pairs with an output position; -1 if there is none.
template <Axis kAxis, bool kTransposed>
__device__ __forceinline__ int input_position(int output, int tap) {
  int position = output * kAxis.stride + tap * kAxis.dilation - kAxis.pad_before;
  if constexpr (kTransposed) {
    const int scaled = output + kAxis.pad_before - tap * kAxis.dilation;
    position = scaled % kAxis.stride == 0 ? scaled / kAxis.stride : -1;
  }
  return position >= 0 && position < kAxis.input ? position : -1;
}
