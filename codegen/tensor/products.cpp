#include "codegen/tensor/products.h"

#include <algorithm>
#include <set>

namespace kgen::codegen {
namespace {

// Where a product keeps its n-th quad.
struct QuadPlace {
  size_t first_word, weights;
};

QuadPlace place_of(size_t number, size_t word_terms) {
  const size_t side = number / word_terms, half = number % word_terms;
  return {half * kFragmentRegisters + 2 * side, 2 * half + side};
}

size_t quad_count(const Product& product) {
  return std::ranges::count_if(product.panel, [](const Quad& quad) { return quad.tap >= 0; });
}

}  // namespace

std::vector<QuadTerms> quads_of(const Product& product, int word_terms) {
  std::vector<QuadTerms> quads;
  for (size_t number = 0; number < quad_count(product); ++number) {
    const auto [word, weights] = place_of(number, word_terms);
    quads.push_back(
        {{*product.fragment[word], *product.fragment[word + 1]}, product.panel[weights]});
  }
  return quads;
}

void add_quad(std::vector<Product>& products, const QuadTerms& quad, int word_terms) {
  if (products.empty() || !has_room(products.back(), word_terms)) products.emplace_back();
  Product& product = products.back();
  const auto [word, weights] = place_of(quad_count(product), word_terms);
  std::ranges::copy(quad.words, product.fragment.begin() + word);
  product.panel[weights] = quad.weights;
}

bool has_room(const Product& product, int word_terms) {
  return std::cmp_less(quad_count(product), 2 * word_terms);
}

std::pair<Word, int> VectorLoad::vector_of(Word word) const {
  const int place = word.*along % elements;
  word.*along -= place;
  return {word, place};
}

void StageBuilder::add(const Fragment& fragment, const Panel& panel, int accumulator) {
  const auto [entry, is_new] = panels_.emplace(panel, stage_.panels.size());
  if (is_new) stage_.panels.push_back(panel);
  rows_[fragment].push_back({0, entry->second, accumulator});
}

StageProducts StageBuilder::finish(const VectorLoad& load, int depth) {
  stage_.depth = depth;
  std::set<Word> vectors;
  for (const auto& [fragment, rows] : rows_) {
    for (ProductRow row : rows) {
      row.fragment = static_cast<int>(stage_.fragments.size());
      stage_.rows.push_back(row);
    }
    stage_.fragments.push_back(fragment);
    for (const std::optional<Word>& word : fragment) {
      if (word) vectors.insert(load.vector_of(*word).first);
    }
  }
  stage_.loads = static_cast<int>(vectors.size());
  return std::move(stage_);
}

}  // namespace kgen::codegen
