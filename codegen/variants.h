// The ways to run a graph: each plan with each choice of tiles that can serve it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/plan.h"
#include "runtime/program/program.h"

namespace kgen::codegen {

struct Target {
  int compute_capability = 90;  // 90 for sm_90, which is compiled as sm_90a

  bool has_wgmma() const { return compute_capability == 90; }  // and TMA and `setmaxnreg`
  int64_t shared_bytes() const;                                // that one block may have
};

// The load that one launch puts on each hardware pipe, at the graph's batch. The SM pipes are
// totals over the chip, in cycles of one SM.
struct Work {
  double tensor_cycles = 0;
  double shared_cycles = 0;
  double special_cycles = 0;
  double issue_cycles = 0;
  double stall_cycles = 0;  // in which the tensor cores are expected to wait
  double l2_bytes = 0;
  double dram_bytes = 0;
  int64_t pieces = 1;  // the equal, indivisible pieces in which the SMs share the load
  int group = 1;       // SMs take them in groups of this many, and those left over stay idle

  Work& operator+=(const Work& other);  // over the same pieces
};

struct KernelSummary {
  std::string name;
  runtime::Product product = runtime::Product::kNone;
  Work work;
};

struct Schedule;  // the tiles and layouts, which only codegen reads

struct Variant {
  std::string name;  // unique among a graph's variants, and the same in every run
  std::vector<std::pair<std::string, int64_t>> parameters;
  std::shared_ptr<const ir::Plan> plan;
  std::vector<KernelSummary> kernels;  // one for each of plan->kernels
  std::shared_ptr<const Schedule> schedule;
};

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
VariantSpace enumerate_variants(std::span<const ir::Plan> plans, const Target& target);

// The tiles of `model` on another plan with as many tensor-core kernels: that of a smaller version
// of its chain, which is quicker to check. None if a tile cannot serve there.
std::optional<Variant> with_tiles_of(const Variant& model, const ir::Plan& plan,
                                     const Target& target);

}  // namespace kgen::codegen
