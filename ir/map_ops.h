// The table of elementwise functions. A row holds all that kgen knows of one: how a spec names it,
// its reference value, its range, and its CUDA forms with their cost and error.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "support/element_type.h"

namespace kgen::ir {

// Bounds on the values that are not NaN. Any tensor may hold NaN.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

struct MapParameter {
  std::string_view name;                // PyTorch's; the CUDA forms read it by this name
  std::optional<double> default_value;  // none if a spec must give it
  std::vector<std::string_view> words;  // if it is a choice: the value is the word's index
};

// |computed - true| <= absolute + relative * |true|, wherever both the operands and the true value
// are zero or normal fp32 numbers.
struct ErrorBound {
  double relative = 0x1p-22;
  double absolute = 0;
};

struct MapOp {
  using Parameters = std::span<const double>;

  std::string_view name;
  int arity = 1;
  std::vector<MapParameter> parameters;
  // What is wrong with these parameters, to follow the name in a message; empty if nothing is.
  std::string_view (*objection)(Parameters p) = nullptr;

  // A unary function ignores `y`.
  double (*evaluate)(double x, double y, Parameters p) = nullptr;
  // None if nothing is known of the result.
  Range (*range)(const MapOp& self, Range x, Range y, Parameters p) = nullptr;

  // Bodies of the CUDA function `float f(float x[, float y], float <each parameter>)`. Parameters
  // arrive as literals, so branches on them fold away.
  std::string_view cuda_exact;  // at fp32, and for work on weights alone
  std::string_view cuda_fast;   // at tf32; empty if it is the exact form

  // Of the fast form, for one element. The issue slots include the special-function unit's.
  int issue_slots = 1;
  int special_slots = 0;
  ErrorBound error;  // both forms keep it

  // The type of its result, as PyTorch has it.
  enum class Result {
    kFloat,     // that of its operands, and fp32 if those hold no floats
    kOperands,  // that of its operands
    kBool,
  };
  Result result = Result::kFloat;
  bool is_op = true;  // a spec names it, with `other` and its parameters as arguments

  std::string_view cuda_body(bool fast) const {
    return fast && !cuda_fast.empty() ? cuda_fast : cuda_exact;
  }
  // CUDA's own functions are about three times as long as the fast forms.
  int exact_issue_slots() const { return issue_slots * (cuda_fast.empty() ? 1 : 3); }
};

std::span<const MapOp> map_ops();

const MapOp* find_map_op(std::string_view name);  // null if there is none
const MapOp& map_op(std::string_view name);       // the row must exist

bool is_map(const Node& node, std::string_view name);  // or its exact twin
bool only_moves(const Node& node);                     // its elements are those of its operands

// Whether a larger operand never gives a smaller result, and only NaN gives NaN.
bool never_falls(const Map& unary);

// Rounds to the type, whether or not its result is stored. A spec names it through `to`.
const MapOp& rounding_to(ElementType type);
bool is_rounding(const MapOp& op);  // to a 16-bit type

// A twin of a row, named "exact_" and the row's name, that has no fast form. No spec names it.
const MapOp& exact_twin(const MapOp& op);

}  // namespace kgen::ir
