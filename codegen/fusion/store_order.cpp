#include "codegen/fusion/store_order.h"
#include "codegen/fusion/values.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <optional>
#include <utility>

namespace kgen::codegen {

std::vector<StoredVector> gather_vectors(std::vector<StoredElement> elements, size_t widest) {
  llvm::stable_sort(elements, [](const StoredElement& a, const StoredElement& b) {
    return std::pair(a.base, a.place) < std::pair(b.base, b.place);
  });
  const auto is_vector = [&](size_t first, size_t width) {
    const StoredElement& head = elements[first];
    if (first + width > elements.size()) return false;
    for (size_t i = 1; i < width; ++i) {
      const StoredElement& next = elements[first + i];
      if (next.inside != head.inside || next.offset != head.offset + ir::Index(i)) return false;
    }
    return std::gcd(head.offset.step(), head.offset.constant()) % width == 0;
  };

  std::vector<StoredVector> vectors;
  for (size_t first = 0; first < elements.size();) {
    size_t width = widest;
    while (!is_vector(first, width)) width /= 2;
    vectors.emplace_back(elements.begin() + first, elements.begin() + first + width);
    first += width;
  }
  return vectors;
}

void order_by_shared_operand(std::vector<StoredVector>& vectors, const Layout& layout,
                             const std::vector<Value>& values, const Store& store) {
  const auto count = [&](int id) { return count_instances(layout, values, {id}); };
  std::optional<int> largest;
  for (const int id : loads_behind(values, {store.value})) {
    if (count(id) < count(store.value) && (!largest || count(id) > count(*largest))) largest = id;
  }
  if (!largest) return;
  llvm::stable_sort(vectors, [&](const StoredVector& a, const StoredVector& b) {
    return instance_of(layout, values[*largest], a.front().at) <
           instance_of(layout, values[*largest], b.front().at);
  });
}

}  // namespace kgen::codegen
