// The table that drives the mainloop: which fragment meets which weights in which accumulator.
// Taps, strides, dilation and phases change this table and nothing else.
//
// For example, take a filter of 3x1 (height by width), a step of 8 input channels, and 2 repeats
// along the height, so that a thread has accumulators for output rows 0 and 1. They need input rows
// 0 to 3. Fragment y holds the 8 channels of input row y, and panel t their weights at tap t:
//
//   fragment      0   1   1   2   2   3
//   panel         0   1   0   2   1   2
//   accumulator   0   0   1   0   1   1        accumulator += fragment * panel
//
// So four fragments are loaded for six products. A stride of 2 would have five fragments, and only
// fragment 2 would serve twice. A transposed layer has an accumulator for each of its phases.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace kgen::codegen {

// An element of a stage's box, counted from the thread's own first one.
// With channel 4 and height 1, it lies four channels and one row further on.
struct Word {
  int channel = 0;
  int depth = 0;
  int height = 0;
  int repeat = 0;  // along the width
  int width = 0;

  auto operator<=>(const Word&) const = default;
};

// A thread's four registers of an A operand: both of its rows at one term, then both at another.
// In 16 bits those are their low halves, and the high halves follow. What pads the terms is zero. A
// fragment that one instruction loads whole lists only its first element.
inline constexpr size_t kFragmentRegisters = 4;
using Fragment = std::array<std::optional<Word>, 2 * kFragmentRegisters>;

// The four terms that one register holds across a quad of lanes, by the first one's place in the
// filter. {2, 4} is channels 4 to 7 at tap 2, if the lanes run along channels. No tap means zeros.
struct Quad {
  int tap = -1;
  int channel = 0;

  auto operator<=>(const Quad&) const = default;
};

// The B operand of one product: the weights of these terms, for all of a tile's output channels. As
// in a fragment, the last two are the high halves.
using Panel = std::array<Quad, 4>;

struct Product {
  Fragment fragment;
  Panel panel;
};

// One quad of a product's terms: the words of a thread's two rows, and the weights that they meet.
struct QuadTerms {
  std::array<Word, 2> words;
  Quad weights;
};

// For fragments that list all their words. A quad goes into the last product, until that is full.
std::vector<QuadTerms> quads_of(const Product& product, int word_terms);
void add_quad(std::vector<Product>& products, const QuadTerms& quad, int word_terms);
bool has_room(const Product& product, int word_terms);

struct ProductRow {
  int fragment = 0;
  int panel = 0;
  int accumulator = 0;  // they count through phases, width first, and then through repeats
  int panels = 1;       // that it takes at once, where taps are folded
};

// A load from a box takes an aligned vector of elements.
struct VectorLoad {
  int Word::* along = nullptr;
  int elements = 1;
  int words = 1;             // that each thread gets
  bool is_matrices = false;  // a whole fragment, by `ldmatrix`

  // The first element of the vector that holds this one, and this one's place in it.
  std::pair<Word, int> vector_of(Word word) const;
};

// What a step does with one stage.
struct StageProducts {
  int depth = 0;                    // of its box, from the tile's origin
  std::vector<Fragment> fragments;  // in the box's order
  std::vector<Panel> panels;
  std::vector<ProductRow> rows;  // in order of fragment
  int loads = 0;                 // distinct vectors among the fragments' words
  // Where taps are folded, a row's accumulator is one of these wide sums. Each lists the
  // accumulators that its parts are added to.
  std::vector<std::vector<int>> wide_sums;
};

struct ProductTable {
  std::vector<StageProducts> stages;
  VectorLoad load;
  // A quad's two rows are neighbouring words, so one load can fill two registers of a fragment.
  bool has_paired_rows = false;
  // In the filter, between the terms of a quad's neighbouring lanes.
  int quad_channel_stride = 0;
  int quad_tap_stride = 0;
};

// Collects a stage's products, and numbers their fragments and panels.
class StageBuilder {
 public:
  void add(const Fragment& fragment, const Panel& panel, int accumulator);
  StageProducts finish(const VectorLoad& load, int depth);

 private:
  StageProducts stage_;
  std::map<Panel, int> panels_;
  std::map<Fragment, std::vector<ProductRow>> rows_;
};

}  // namespace kgen::codegen
