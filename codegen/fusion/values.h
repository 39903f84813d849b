// Questions about an epilogue's values and stores.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/fusion/epilogue.h"

namespace kgen::codegen {

// The number that some register factors have at these coordinates, as digits with the lowest first.
int64_t number_of(const Layout& layout, const std::vector<int>& factors, const Coordinates& at);

// The loads that these values need, short of those that reach them only through a state.
std::vector<int> loads_behind(const std::vector<Value>& values, std::vector<int> users);

// Which of a thread's instances of the value lies at these registers.
int64_t instance_of(const Layout& layout, const Value& value, const Coordinates& at);

// A thread's instances of these values, in all.
int64_t count_instances(const Layout& layout, const std::vector<Value>& values,
                        const std::vector<int>& ids);

// The instructions that a value adds to a thread's code each time that it is computed, roughly.
int64_t code_size(const ir::Graph& graph, const Layout& layout, const Value& value);

int64_t widest_store(const ir::Graph& graph, const Store& store);  // in elements

}  // namespace kgen::codegen
