// Which of a store's registers one instruction writes, and in what order those instructions come.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "codegen/fusion/epilogue.h"

namespace kgen::codegen {

// One register of a store.
struct StoredElement {
  std::string base;  // the offset without its constant, as text
  ir::Index offset;
  std::string inside;  // its predicate
  Coordinates at;
  // From `base`, before any exchange among lanes. It orders the stores, so that those of one
  // exchange stay together.
  int64_t place = 0;
};
using StoredVector = std::vector<StoredElement>;

// Aligned neighbours under one predicate, up to `widest` of them, in order of address.
std::vector<StoredVector> gather_vectors(std::vector<StoredElement> elements, size_t widest);

// Brings together the vectors that share a loaded operand, such as a column's bias, so that it need
// not stay in its register for long.
void order_by_shared_operand(std::vector<StoredVector>& vectors, const Layout& layout,
                             const std::vector<Value>& values, const Store& store);

}  // namespace kgen::codegen
