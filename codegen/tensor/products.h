// The table that drives the mainloop: which fragment meets which weights in which accumulator.
// Taps, strides, dilation and phases change this table and nothing else.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "codegen/tensor/layer.h"
#include "codegen/tensor/tile.h"

namespace kgen::codegen {

// A float of a stage's box, counted from the thread's own first one.
struct Word {
  int channel = 0;
  int depth = 0;
  int height = 0;
  int repeat = 0;  // along the width
  int width = 0;

  auto operator<=>(const Word&) const = default;
};

// The four registers of an A operand. Those that pad the terms are zero.
using Fragment = std::array<std::optional<Word>, 4>;

// Four terms of a block of weights; see Quad in device/product.cuh.
struct Quad {
  int tap = -1;
  int channel = 0;

  auto operator<=>(const Quad&) const = default;
};
using WeightBlock = std::array<Quad, 2>;

struct ProductRow {
  int fragment = 0;
  int block = 0;
  int accumulator = 0;
};

// What a step does with one stage.
struct Pass {
  int depth = 0;                    // of its box, from the tile's origin
  std::vector<Fragment> fragments;  // in the box's order
  std::vector<WeightBlock> blocks;
  std::vector<ProductRow> products;  // in order of fragment
  int loads = 0;                     // distinct vectors among the fragments' words
};

// The floats of one shared load of input.
int load_floats(const Layer& layer);

// The first word of the aligned vector that holds this one, and the word's place in it.
std::pair<Word, int> vector_of(const Layer& layer, Word word);

// Where a box begins, from its first position's input: TMA starts rows on 16 bytes.
int box_offset(const Layer& layer, int axis);

// Accumulators count through phases, width first, and then through repeats, width first.
std::vector<Pass> make_passes(const Layer& layer, const StepShape& step);

}  // namespace kgen::codegen
