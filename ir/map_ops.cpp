#include "ir/map_ops.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <string>

#include "support/error.h"

namespace kgen::ir {
namespace {

using namespace std::string_view_literals;
using P = MapOp::Parameters;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr std::string_view kTwinPrefix = "exact_";

// ---- Reference functions ----

double min_nan(double x, double y) { return x < y || std::isnan(x) ? x : y; }
double max_nan(double x, double y) { return x > y || std::isnan(x) ? x : y; }
double clamp(double x, double low, double high) { return min_nan(max_nan(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double log1p_exp(double x) { return max_nan(x, 0) + std::log1p(std::exp(-std::abs(x))); }

double gelu(double x, double, P p) {
  if (p[0] == 0) return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
  return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

// PyTorch takes these two powers as roots, which differ from pow at -infinity.
double power(double x, double, P p) {
  if (p[0] == 0.5) return std::sqrt(x);
  if (p[0] == -0.5) return 1 / std::sqrt(x);
  return std::pow(x, p[0]);
}

// ---- Ranges ----

// For a function that is monotonic in each operand on either side of zero.
Range from_corners(const MapOp& op, Range x, Range y, P p) {
  Range result{kInfinity, -kInfinity};
  for (const double a : {x.low, std::clamp(0.0, x.low, x.high), x.high}) {
    for (const double b : {y.low, y.high}) {
      const double value = op.evaluate(a, b, p);
      if (std::isnan(value)) return {};
      result = {std::min(result.low, value), std::max(result.high, value)};
    }
  }
  return result;
}

bool holds_zero(Range range) { return range.low <= 0 && range.high >= 0; }

// The same, for a function with a pole where its last operand is zero.
Range from_corners_off_pole(const MapOp& op, Range x, Range y, P p) {
  return holds_zero(op.arity == 1 ? x : y) ? Range{} : from_corners(op, x, y, p);
}

// For x times a gate in [0, 1], which dips no lower than -0.375.
Range gated(const MapOp&, Range x, Range, P) {
  return {std::clamp(x.low, -0.375, 0.0), std::max(x.high, 0.0)};
}

// ---- Roundings ----

template <ElementType kType>
MapOp rounding(std::string_view name, std::string_view cuda) {
  return {.name = name,
          .evaluate = [](double x, double, P) -> double {
            return round_to(kType, static_cast<float>(x));
          },
          .range = from_corners,
          .cuda_exact = cuda,
          .issue_slots = 2};
}

// ---- Tests, which give 1 or 0. They compare as fp32, in which 0.1 is what a tensor holds. ----

Range zero_to_one(const MapOp&, Range, Range, P) { return {0, 1}; }

template <typename Relation>
MapOp test(std::string_view name, std::string_view cuda) {
  return {.name = name,
          .arity = 2,
          .evaluate = [](double x, double y, P) -> double {
            return Relation()(static_cast<float>(x), static_cast<float>(y));
          },
          .range = zero_to_one,
          .cuda_exact = cuda,
          .result = MapOp::Result::kBool};
}

// ---- The table ----

// What the forms below may call, besides CUDA's own math, is in the generated code's device header.
// The *_approx functions flush subnormal numbers to zero.
std::vector<MapOp> make_table() {
  using enum MapOp::Result;
  constexpr double kFlushed = 0x1p-125;
  return {
      {.name = "add",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return x + y; },
       .range = from_corners,
       .cuda_exact = "return x + y;",
       .result = kOperands},
      {.name = "sub",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return x - y; },
       .range = from_corners,
       .cuda_exact = "return x - y;",
       .result = kOperands},
      {.name = "mul",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return x * y; },
       .range = from_corners,
       .cuda_exact = "return x * y;",
       .result = kOperands},
      // Unlike x * rcp(y), div.full scales its operands, and so keeps the whole range.
      {.name = "div",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return x / y; },
       .range = from_corners_off_pole,
       .cuda_exact = "return x / y;",
       .cuda_fast = "float quotient;\n"
                    "asm(\"div.full.f32 %0, %1, %2;\" : \"=f\"(quotient) : \"f\"(x), \"f\"(y));\n"
                    "return quotient;",
       .issue_slots = 8,
       .special_slots = 1,
       .error = {.relative = 5e-7}},
      {.name = "minimum",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return min_nan(x, y); },
       .range = from_corners,
       .cuda_exact = "return min_nan(x, y);",
       .result = kOperands},
      {.name = "maximum",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return max_nan(x, y); },
       .range = from_corners,
       .cuda_exact = "return max_nan(x, y);",
       .result = kOperands},

      {.name = "identity",
       .evaluate = [](double x, double, P) { return x; },
       .range = from_corners,
       .cuda_exact = "return x;",
       .issue_slots = 0,
       .result = kOperands},
      {.name = "neg",
       .evaluate = [](double x, double, P) { return -x; },
       .range = from_corners,
       .cuda_exact = "return -x;",
       .result = kOperands},
      {.name = "abs",
       .evaluate = [](double x, double, P) { return std::abs(x); },
       .range = from_corners,
       .cuda_exact = "return fabsf(x);",
       .result = kOperands},
      {.name = "reciprocal",
       .evaluate = [](double x, double, P) { return 1 / x; },
       .range = from_corners_off_pole,
       .cuda_exact = "return 1.0f / x;",
       .cuda_fast = "return rcp_approx(x);",
       .special_slots = 1,
       .error = {.relative = 5e-7, .absolute = kFlushed}},
      {.name = "exp",
       .evaluate = [](double x, double, P) { return std::exp(x); },
       .range = from_corners,
       .cuda_exact = "return expf(x);",
       .cuda_fast = "return exp2_approx(x * kLog2E);",
       .issue_slots = 2,
       .special_slots = 1,
       .error = {.relative = 8e-6, .absolute = kFlushed}},
      {.name = "log",
       .evaluate = [](double x, double, P) { return std::log(x); },
       .range = from_corners,
       .cuda_exact = "return logf(x);",
       .cuda_fast = "return __logf(x);",
       .issue_slots = 5,
       .special_slots = 1,
       .error = {.relative = 5e-7, .absolute = 3e-7}},
      {.name = "sqrt",
       .evaluate = [](double x, double, P) { return std::sqrt(x); },
       .range = from_corners,
       .cuda_exact = "return sqrtf(x);",
       .cuda_fast = "float root;\n"
                    "asm(\"sqrt.approx.f32 %0, %1;\" : \"=f\"(root) : \"f\"(x));\n"
                    "return root;",
       .issue_slots = 4,
       .special_slots = 1,
       .error = {.relative = 5e-7}},
      {.name = "rsqrt",
       .evaluate = [](double x, double, P) { return 1 / std::sqrt(x); },
       .range = from_corners_off_pole,
       .cuda_exact = "return rsqrtf(x);",
       .issue_slots = 4,
       .special_slots = 1,
       .error = {.relative = 5e-7}},
      {.name = "pow",
       .parameters = {{"exponent"}},
       .evaluate = power,
       .range = [](const MapOp& op, Range x, Range y,
                   P p) { return (p[0] < 0 ? from_corners_off_pole : from_corners)(op, x, y, p); },
       .cuda_exact = "if (exponent == 1.0f) return x;\n"
                     "if (exponent == 2.0f) return x * x;\n"
                     "if (exponent == 3.0f) return x * x * x;\n"
                     "if (exponent == 0.5f) return sqrtf(x);\n"
                     "if (exponent == -0.5f) return rsqrtf(x);\n"
                     "if (exponent == -1.0f) return 1.0f / x;\n"
                     "return powf(x, exponent);",
       .issue_slots = 8,
       .error = {.relative = 1e-6}},

      {.name = "relu",
       .evaluate = [](double x, double, P) { return max_nan(x, 0); },
       .range = from_corners,
       .cuda_exact = "return max_nan(x, 0.0f);",
       .result = kOperands},
      {.name = "relu6",
       .evaluate = [](double x, double, P) { return clamp(x, 0, 6); },
       .range = from_corners,
       .cuda_exact = "return min_nan(max_nan(x, 0.0f), 6.0f);",
       .issue_slots = 2,
       .result = kOperands},
      {.name = "hardtanh",
       .parameters = {{"min_val", -1}, {"max_val", 1}},
       .objection = [](P p) { return p[0] > p[1] ? "needs min_val <= max_val"sv : ""sv; },
       .evaluate = [](double x, double, P p) { return clamp(x, p[0], p[1]); },
       .range = from_corners,
       .cuda_exact = "return min_nan(max_nan(x, min_val), max_val);",
       .issue_slots = 2,
       .result = kOperands},
      {.name = "clamp",
       .parameters = {{"min", -kInfinity}, {"max", kInfinity}},
       .evaluate = [](double x, double, P p) { return clamp(x, p[0], p[1]); },
       .range = from_corners,
       .cuda_exact = "if (min != -kInfinity) x = max_nan(x, min);\n"
                     "if (max != kInfinity) x = min_nan(x, max);\n"
                     "return x;",
       .issue_slots = 2,
       .result = kOperands},
      {.name = "leaky_relu",
       .parameters = {{"negative_slope", 0.01}},
       .evaluate = [](double x, double, P p) { return x > 0 ? x : x * p[0]; },
       .range = from_corners,
       .cuda_exact =
           "const float sloped = x * negative_slope;\n"
           "if (negative_slope > 0.0f && negative_slope <= 1.0f) return max_nan(x, sloped);\n"
           "return x > 0.0f ? x : sloped;",
       .issue_slots = 2},
      {.name = "elu",
       .parameters = {{"alpha", 1}},
       .evaluate = [](double x, double, P p) { return x > 0 ? x : p[0] * std::expm1(x); },
       .range = from_corners,
       .cuda_exact = "return x > 0.0f ? x : alpha * expm1f(x);",
       .cuda_fast = "const float far = exp2_approx(x * kLog2E) - 1.0f;\n"
                    "const float near = fmaf(0.5f * x, x, x);  // `far` cancels near zero\n"
                    "return x > 0.0f ? x : alpha * (x > -0x1p-6f ? near : far);",
       .issue_slots = 9,
       .special_slots = 1,
       .error = {.relative = 5e-5}},
      {.name = "hardsigmoid",
       .evaluate = [](double x, double, P) { return clamp(x + 3, 0, 6) / 6; },
       .range = from_corners,
       .cuda_exact = "return min_nan(max_nan(fmaf(x, 1.0f / 6.0f, 0.5f), 0.0f), 1.0f);",
       .issue_slots = 3,
       .error = {.absolute = 3e-8}},
      // Saturation turns NaN into zero, and the product brings it back.
      {.name = "hardswish",
       .evaluate = [](double x, double, P) { return x * clamp(x + 3, 0, 6) / 6; },
       .range = gated,
       .cuda_exact = "return x * saturate(fmaf(x, 1.0f / 6.0f, 0.5f));",
       .issue_slots = 2,
       .error = {.absolute = 6e-8}},
      {.name = "sigmoid",
       .evaluate = [](double x, double, P) { return sigmoid(x); },
       .range = from_corners,
       .cuda_exact = "const float e = expf(-fabsf(x));  // exp(-x) would overflow first\n"
                     "return (x < 0.0f ? e : 1.0f) / (1.0f + e);",
       .cuda_fast = "return rcp_approx(1.0f + exp2_approx(x * -kLog2E));",
       .issue_slots = 4,
       .special_slots = 2,
       .error = {.relative = 8e-6, .absolute = kFlushed}},
      // tanh.approx is one instruction, but its error of 2^-11 is as large as TF32's own, and
      // outweighs it where the function saturates.
      {.name = "tanh",
       .evaluate = [](double x, double, P) { return std::tanh(x); },
       .range = from_corners,
       .cuda_exact = "return tanhf(x);",
       .cuda_fast = "const float e = exp2_approx(x * (2.0f * kLog2E));\n"
                    "const float far = fmaf(-2.0f, rcp_approx(e + 1.0f), 1.0f);\n"
                    "return fabsf(x) < 0x1p-7f ? x : far;  // `far` cancels near zero",
       .issue_slots = 7,
       .special_slots = 2,
       .error = {.relative = 6e-5}},
      {.name = "silu",
       .evaluate = [](double x, double, P) { return x * sigmoid(x); },
       .range = gated,
       .cuda_exact = "const float e = expf(-fabsf(x));\n"
                     "return x * (x < 0.0f ? e : 1.0f) / (1.0f + e);",
       .cuda_fast = "return x * rcp_approx(1.0f + exp2_approx(x * -kLog2E));",
       .issue_slots = 5,
       .special_slots = 2,
       .error = {.relative = 8e-6, .absolute = 128 * kFlushed}},
      // tanh(log(1 + e)) = n / (n + 2) with n = e * (e + 2), which is 1 long before e is capped.
      {.name = "mish",
       .evaluate = [](double x, double, P) { return x * std::tanh(log1p_exp(x)); },
       .range = gated,
       .cuda_exact = "const float e = expf(fminf(x, 20.0f));\n"
                     "const float n = e * (e + 2.0f);\n"
                     "return x * (n / (n + 2.0f));",
       .cuda_fast = "const float e = exp2_approx(fminf(x * kLog2E, 30.0f));\n"
                    "const float n = e * (e + 2.0f);\n"
                    "return x * (n * rcp_approx(n + 2.0f));",
       .issue_slots = 9,
       .special_slots = 2,
       .error = {.relative = 8e-6, .absolute = 128 * kFlushed}},
      // gelu(x) = max(x, 0) - |x| * Q(|x|), and log2 of the Gaussian tail Q is nearly a polynomial.
      {.name = "gelu",
       .parameters = {{"approximate", 0, {"none", "tanh"}}},
       .evaluate = gelu,
       .range = gated,
       .cuda_exact = "if (approximate == 0.0f) return 0.5f * x * (1.0f + erff(x * 0.707106781f));\n"
                     "return x / (1.0f + expf(x * fmaf(x * x, -0.0713548163f, -1.59576912f)));",
       .cuda_fast = "if (approximate != 0.0f) {\n"
                    "  const float e = exp2_approx(x * fmaf(x * x, -0.10294324f, -2.3022082f));\n"
                    "  return x * rcp_approx(1.0f + e);\n"
                    "}\n"
                    "const float a = fminf(fabsf(x), 6.0f);\n"
                    "float log_tail = fmaf(-0.00048761256f, a, 0.00719428528f);\n"
                    "log_tail = fmaf(log_tail, a, -0.0521314591f);\n"
                    "log_tail = fmaf(log_tail, a, -0.459620267f);\n"
                    "log_tail = fmaf(log_tail, a, -1.15098214f);\n"
                    "log_tail = fmaf(log_tail, a, -1.00000513f);\n"
                    "return fmaf(-a, exp2_approx(log_tail), max_nan(x, 0.0f));",
       .issue_slots = 9,
       .special_slots = 1,
       .error = {.relative = 5e-7, .absolute = 8e-7}},
      {.name = "softplus",
       .parameters = {{"beta", 1}, {"threshold", 20}},
       .objection = [](P p) { return p[0] == 0 ? "needs a beta other than 0"sv : ""sv; },
       .evaluate = [](double x, double,
                      P p) { return x * p[0] > p[1] ? x : log1p_exp(x * p[0]) / p[0]; },
       .cuda_exact =
           "const float z = x * beta;\n"
           "return z > threshold ? x : (max_nan(z, 0.0f) + log1pf(expf(-fabsf(z)))) / beta;",
       .cuda_fast = "const float z = x * beta;\n"
                    "const float e = exp2_approx(fabsf(z) * -kLog2E);\n"
                    "const float far = log2_approx(1.0f + e) * kLn2;\n"
                    "const float near = fmaf(-0.5f * e, e, e);  // 1 + e would round e away\n"
                    "const float soft = max_nan(z, 0.0f) + (e < 0x1p-7f ? near : far);\n"
                    "return z > threshold ? x : soft * (1.0f / beta);",
       .issue_slots = 13,
       .special_slots = 2,
       .error = {.relative = 5e-5, .absolute = 128 * kFlushed}},
      {.name = "selu",
       .evaluate =
           [](double x, double, P) {
             return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
           },
       .range = from_corners,
       .cuda_exact = "return x > 0.0f ? 1.05070099f * x : 1.75809934f * expm1f(x);",
       .issue_slots = 20,
       .special_slots = 1,
       .error = {.relative = 5e-7}},
      {.name = "erf",
       .evaluate = [](double x, double, P) { return std::erf(x); },
       .range = from_corners,
       .cuda_exact = "return erff(x);",
       .issue_slots = 24,
       .special_slots = 1,
       .error = {.relative = 5e-7}},
      {.name = "sin",
       .evaluate = [](double x, double, P) { return std::sin(x); },
       .range = [](const MapOp&, Range, Range, P) { return Range{-1, 1}; },
       .cuda_exact = "return fabsf(x) < 0x1p-12f ? x : sinpif(half_turns(x));",
       .issue_slots = 48,
       .special_slots = 3,
       .error = {.relative = 5e-7, .absolute = 3e-7}},
      {.name = "cos",
       .evaluate = [](double x, double, P) { return std::cos(x); },
       .range = [](const MapOp&, Range, Range, P) { return Range{-1, 1}; },
       .cuda_exact = "return cospif(half_turns(x));",
       .issue_slots = 48,
       .special_slots = 3,
       .error = {.relative = 5e-7, .absolute = 3e-7}},

      test<std::equal_to<>>("eq", "return x == y;"),
      test<std::not_equal_to<>>("ne", "return x != y;"),
      test<std::less<>>("lt", "return x < y;"),
      test<std::less_equal<>>("le", "return x <= y;"),
      test<std::greater<>>("gt", "return x > y;"),
      test<std::greater_equal<>>("ge", "return x >= y;"),
      test<std::logical_and<>>("logical_and", "return x != 0.0f && y != 0.0f;"),
      test<std::logical_or<>>("logical_or", "return x != 0.0f || y != 0.0f;"),
      {.name = "logical_not",
       .evaluate = [](double x, double, P) -> double { return x == 0; },
       .range = zero_to_one,
       .cuda_exact = "return x == 0.0f;",
       .result = kBool},

      // Parts of ops that have a lowering of their own.
      {.name = "masked_fill",
       .arity = 2,
       .parameters = {{"value"}},
       .evaluate = [](double x, double y, P p) { return y != 0 ? p[0] : x; },
       .cuda_exact = "return y != 0.0f ? value : x;",
       .issue_slots = 2,
       .is_op = false},
      {.name = "where",
       .arity = 2,
       .parameters = {{"other"}},
       .evaluate = [](double x, double y, P p) { return y != 0 ? x : p[0]; },
       .cuda_exact = "return y != 0.0f ? x : other;",
       .issue_slots = 2,
       .is_op = false},
      {.name = "prelu",
       .arity = 2,
       .evaluate = [](double x, double y, P) { return x > 0 ? x : x * y; },
       .cuda_exact = "return x > 0.0f ? x : x * y;",
       .issue_slots = 3,
       .is_op = false},
      {.name = "log1p",
       .evaluate = [](double x, double, P) { return std::log1p(x); },
       .range = from_corners,
       .cuda_exact = "return log1pf(x);",
       .issue_slots = 30,
       .is_op = false},
      {.name = "trunc",
       .evaluate = [](double x, double, P) -> double { return std::trunc(static_cast<float>(x)); },
       .range = from_corners,
       .cuda_exact = "return truncf(x);",
       .special_slots = 1,
       .is_op = false},
      // Which pixel is nearest turns on the last bit, so the reference too multiplies as PyTorch
      // does.
      {.name = "nearest_pixel",
       .parameters = {{"scale"}},
       .evaluate = [](double x, double, P p) -> double {
         return std::trunc(static_cast<float>(x) * static_cast<float>(p[0]));
       },
       .range = from_corners,
       .cuda_exact = "return truncf(x * scale);",
       .issue_slots = 2,
       .special_slots = 1,
       .is_op = false},
  };
}

}  // namespace

std::span<const MapOp> map_ops() {
  static const std::vector<MapOp> table = make_table();
  return table;
}

const MapOp* find_map_op(std::string_view name) {
  for (const MapOp& op : map_ops()) {
    if (op.name == name) return &op;
  }
  return nullptr;
}

const MapOp& map_op(std::string_view name) {
  const MapOp* op = find_map_op(name);
  KGEN_CHECK(op != nullptr, "the table of maps has no row '{}'", name);
  return *op;
}

bool is_map(const Node& node, std::string_view name) {
  const auto* map = node.as<Map>();
  if (!map) return false;
  std::string_view own = map->op->name;
  if (own.starts_with(kTwinPrefix)) own.remove_prefix(kTwinPrefix.size());
  return own == name;
}

bool only_moves(const Node& node) {
  return node.is<View>() || node.is<Concat>() || node.is<Gather>() || is_map(node, "identity");
}

bool never_falls(const Map& unary) {
  const auto at = [&](double x) { return unary.op->evaluate(x, 0, unary.arguments()); };
  return unary.op->range == from_corners && at(-kInfinity) <= at(0) && at(0) <= at(kInfinity);
}

const MapOp& rounding_to(ElementType type) {
  static const MapOp to_fp16 = rounding<ElementType::kFp16>("to_fp16", "return round_to<Fp16>(x);");
  static const MapOp to_bf16 = rounding<ElementType::kBf16>("to_bf16", "return round_to<Bf16>(x);");
  return !is_16_bit(type) ? map_op("identity") : type == ElementType::kFp16 ? to_fp16 : to_bf16;
}

bool is_rounding(const MapOp& op) {
  return &op == &rounding_to(ElementType::kFp16) || &op == &rounding_to(ElementType::kBf16);
}

const MapOp& exact_twin(const MapOp& op) {
  static const std::map<std::string, MapOp> twins = [] {
    std::map<std::string, MapOp> by_name;
    for (const MapOp& row : map_ops()) {
      auto& [name, twin] = *by_name.emplace(kgen::format("{}{}", kTwinPrefix, row.name), row).first;
      twin.name = name;
      twin.cuda_fast = {};
      twin.issue_slots = row.exact_issue_slots();
    }
    return by_name;
  }();
  return twins.at(kgen::format("{}{}", kTwinPrefix, op.name));
}

}  // namespace kgen::ir
