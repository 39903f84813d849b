// The choices that tell one plan from another, and what they mean for a reduction.
#pragma once

#include <string>

#include "ir/plan.h"

namespace kgen::compiler {

// What a tensor-core tile is asked to hold whole. Each step includes those before it.
enum class Reach {
  kMaps,      // nothing: no reduction joins the kernel
  kWindows,   // pooling windows
  kChannels,  // all channels of a pixel
  kRows,      // one short spatial axis
};

struct Policy {
  bool tensor_cores = false;
  Reach reach = Reach::kMaps;
  bool recompute = false;  // what is needed again after partials is computed again, not stored
  bool narrows = false;  // an fp32 layer reads a copy in the 16-bit type that the precision allows
  bool maps_inputs = false;  // see input_maps.h
  bool transposes = false;   // a layer reads a channels-last copy of a contiguous input
};

bool takes_tensor_cores(const ir::Graph& graph, ir::NodeId contraction, const Policy& policy);

struct Placement {
  enum class Kind { kInBlock, kAcrossBlocks, kOutside };

  Kind kind = Kind::kInBlock;
  std::string reason;  // why it stays outside, worded to follow the op's name
};

// How a reduction whose operand is in the kernel's domain would run there.
Placement judge_reduction(const ir::Graph& graph, const ir::Kernel& kernel, ir::NodeId reduction,
                          const Policy& policy);

}  // namespace kgen::compiler
