// Random specs over all the ops, with branches and awkward shapes, and tensors to run them on.
#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "ir/graph.h"
#include "tuner/check/tensors.h"

namespace kgen::testing {

// The standard fixes the engine's numbers but not the distributions', so these are our own.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int between(int least, int most) {
    return least + static_cast<int>(engine_() % (most - least + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }
  double signed_unit() { return static_cast<double>(engine_() >> 11) * 0x1p-52 - 1; }

  template <typename Items>
  auto pick(const Items& items) {
    return *(items.begin() + between(0, static_cast<int>(items.size()) - 1));
  }
  template <typename T>
  T pick(std::initializer_list<T> items) {
    return pick<std::initializer_list<T>>(items);
  }

 private:
  std::mt19937_64 engine_;
};

// After its usual ops come `more_layers` layers, each with a few more.
std::string random_spec(uint64_t seed, int more_layers = 0);

// With drawn types, memory formats and precision, and with casts.
std::string random_typed_spec(uint64_t seed, int more_layers = 0);

// With joins, permutations, products of two tensors, indices and masks too. Odd seeds draw types.
std::string random_model_spec(uint64_t seed);

// With an op or two before its layer. Odd seeds draw types.
std::string random_late_layer_spec(uint64_t seed);

// Now and then, the first input holds NaN or an infinity.
tuner::Tensors random_tensors(const ir::Graph& graph, uint64_t seed);

}  // namespace kgen::testing
