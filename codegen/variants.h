// The ways to run a graph: each plan with each choice of tiles that can serve it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "codegen/recipe.h"
#include "hardware/gpu.h"
#include "hardware/work.h"
#include "ir/plan.h"
#include "runtime/program/program.h"

namespace kgen::codegen {

struct KernelSummary {
  std::string name;
  runtime::Product product = runtime::Product::kNone;
  hardware::Work work;
  double compile_effort = 0;  // see tensor/effort.h
  int number = 0;             // of its kernel in the plan
  bool packs = false;         // it is the launch before that kernel, which packs its filter
  bool has_prologue = false;  // it also runs the plan's kernel before that one
};

struct Schedule;  // the tiles and layouts, which only codegen reads

struct Variant {
  std::string name;  // unique among a graph's variants, and the same in every run
  std::vector<std::pair<std::string, int64_t>> parameters;
  Recipe recipe;  // from which `instantiate` makes it again
  std::shared_ptr<const ir::Plan> plan;
  std::vector<KernelSummary> kernels;  // one for each launch
  std::shared_ptr<const Schedule> schedule;
  hardware::Gpu gpu;  // that it is shaped for, and compiled for
};

double estimate_ms(const Variant& variant, const hardware::Gpu& gpu);

// A plan, or a family of its tiles, that cannot be built.
struct Rejection {
  std::string name;
  std::string reason;
};

struct VariantSpace {
  std::vector<Variant> variants;  // the first is the plain one, which takes any graph
  std::vector<Rejection> rejections;
};

// `plans` come from compiler::make_plans, the plain one first.
VariantSpace enumerate_variants(std::span<const ir::Plan> plans, const hardware::Gpu& gpu);

// Any variant that can be built, by the name that a user gives. The cost model may not offer it for
// this GPU.
std::optional<Variant> find_variant(std::span<const ir::Plan> plans, const std::string& name,
                                    const hardware::Gpu& gpu);

// The variant that a recipe stands for, with no search. `plan` is the one that it names, of the
// same graph or of a smaller version that is quicker to check. None if the recipe does not fit the
// plan, or if one of its tiles is malformed or cannot serve there.
std::optional<Variant> instantiate(const ir::Plan& plan, const Recipe& recipe,
                                   const hardware::Gpu& gpu);

}  // namespace kgen::codegen
